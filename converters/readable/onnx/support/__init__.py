"""The operators of ONNX in PyTorch. Readable code embeds them, and the Python package has them."""
