gconv_add_layer(gconv_readable_aten
  SOURCES body_printer.cc budget.cc builder.cc data.cc declaration.cc interpreter.cc
          interpreter_calls.cc interpreter_expressions.cc interpreter_regions.cc ir_builder.cc
          operations.cc operators.cc printer.cc prologue.cc schemas.cc signature_printer.cc
          size_checks.cc state_tables.cc substitutes.cc support.cc variables.cc variants.cc
  PUBLIC gconv_readable_file)
gconv_embed(gconv_readable_aten gconv::readable::aten::SupportFiles
  support/running.py support/loading.py support/checking.py)
gconv_embed(gconv_readable_aten gconv::readable::aten::SchemaFiles schemas.txt)
gconv_embed(gconv_readable_aten gconv::readable::aten::WrapperFiles wrappers.py)
