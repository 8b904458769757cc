gconv_add_layer(gconv_prim
  SOURCES evaluate_elementwise.cc bits.cc builder.cc compute.cc elementwise.cc interpreter.cc layout.cc
          elementwise_op.cc
  PUBLIC gconv_base)
