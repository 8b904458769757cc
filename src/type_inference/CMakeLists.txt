gconv_add_layer(gconv_type_inference
  SOURCES graphs.cc operators.cc
  PUBLIC gconv_ir
  PRIVATE gconv_lower gconv_onnx_converter gconv_trace)
