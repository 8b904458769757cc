gconv_add_layer(gconv_prim
  SOURCES apply_map.cc bits.cc builder.cc compute.cc elementwise.cc interpreter.cc layout.cc
          map_op.cc
  PUBLIC gconv_base)
