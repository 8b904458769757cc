"""What a tree of `nn.Module`s holds besides its code: its state and its compile settings."""
