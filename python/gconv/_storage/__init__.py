"""Files and URLs, and the conversion of plain data and tensors to the IR and back."""
