gconv_add_layer(gconv_readable_syntax
  SOURCES expression_parser.cc layout.cc lexer.cc literals.cc names.cc parser.cc source_error.cc
          unparser.cc
  PUBLIC gconv_ir)
