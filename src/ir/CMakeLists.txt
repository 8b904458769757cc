gconv_add_layer(gconv_ir
  SOURCES datum.cc formula.cc formula_operators.cc formula_parser.cc formula_solver.cc function.cc
          guards.cc inlining.cc listing.cc methods.cc number.cc pytorch.cc state.cc stored_files.cc
          text.cc trim.cc type.cc verify.cc verify_function.cc
  PUBLIC gconv_base)
