gconv_add_layer(gconv_repro
  SOURCES dependencies.cc input.cc input_table.cc minimize.cc modes.cc placeholders.cc script.cc
          slice.cc
  PUBLIC gconv_ir
  PRIVATE gconv_lower gconv_readable_aten gconv_readable_converter)
gconv_embed(gconv_repro gconv::repro::SupportFiles support.py)
