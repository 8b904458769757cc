gconv_add_layer(gconv_prim
  SOURCES bits.cc builder.cc compute.cc elementwise.cc elementwise_op.cc evaluate_elementwise.cc
          in_place.cc interpreter.cc levels.cc layout.cc text.cc
  PUBLIC gconv_base)
