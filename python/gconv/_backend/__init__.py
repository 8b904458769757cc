"""The two backends for torch.compile: "gconv", and `gconv.Recorder`."""
