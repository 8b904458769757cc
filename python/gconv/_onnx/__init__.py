"""An ONNX graph as an `nn.Module`. `support` links to the operators that readable code embeds."""
