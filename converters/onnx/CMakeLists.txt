gconv_add_layer(gconv_onnx_converter
  SOURCES attributes.cc containers.cc declarations.cc definition.cc external_data.cc
          function_reader.cc function_writer.cc ir_version.cc node_order.cc opsets.cc read.cc
          residue.cc schema_check.cc tensor_reader.cc tensor_writer.cc types.cc wire.cc write.cc
  PUBLIC gconv_files gconv_ir
  PRIVATE deps::onnx)
