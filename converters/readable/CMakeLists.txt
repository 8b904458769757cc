# Each part is a layer: syntax <- file <- tree <- onnx, aten. This folder's own file joins them.
add_subdirectory(syntax)
add_subdirectory(file)
add_subdirectory(tree)
add_subdirectory(onnx)
add_subdirectory(aten)
gconv_add_layer(gconv_readable_converter
  SOURCES readable.cc
  PUBLIC gconv_files gconv_ir
  PRIVATE gconv_readable_aten gconv_readable_onnx)
