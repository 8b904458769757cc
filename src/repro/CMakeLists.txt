gconv_add_layer(gconv_repro
  SOURCES dissection.cc input.cc input_table.cc minimize.cc modes.cc script.cc slice.cc
          stand_ins.cc
  PUBLIC gconv_ir
  PRIVATE gconv_lower gconv_readable_converter gconv_safetensors)
gconv_embed(gconv_repro gconv::repro::SupportFiles support.py)
