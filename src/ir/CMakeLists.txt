gconv_add_layer(gconv_ir
  SOURCES datum.cc function.cc guards.cc inlining.cc pytorch.cc size_formula.cc state.cc text.cc
          trim.cc type.cc verify.cc verify_function.cc
  PUBLIC gconv_base)
