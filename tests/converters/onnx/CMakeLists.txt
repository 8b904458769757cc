gconv_add_test(onnx_test
  SOURCES definition_test.cc external_data_test.cc models.cc read_test.cc wire_test.cc write_test.cc
  NEEDS gconv_onnx_converter deps::onnx)
