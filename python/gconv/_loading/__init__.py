"""`gconv.load`, and the modules that it builds or restores for PyTorch to run."""
