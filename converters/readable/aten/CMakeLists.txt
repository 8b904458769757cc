gconv_add_layer(gconv_readable_aten
  SOURCES body_printer.cc budget.cc builder.cc call_table.cc conditions.cc data.cc declaration.cc
          edited_state.cc exact_call.cc interpreter.cc interpreter_calls.cc
          interpreter_expressions.cc interpreter_regions.cc ir_builder.cc module_tree.cc
          normal_form.cc operations.cc operators.cc printer.cc prologue.cc schemas.cc
          signature_printer.cc size_checks.cc size_sources.cc spelling.cc standard_layers.cc
          state_tables.cc steps.cc substitutes.cc support.cc tree_builder.cc tree_loader.cc
          tree_printer.cc variables.cc variants.cc
  PUBLIC gconv_readable_tree)
gconv_embed(gconv_readable_aten gconv::readable::aten::SupportFiles
  support/running.py support/loading.py support/restoring.py support/checking.py)
gconv_embed(gconv_readable_aten gconv::readable::aten::PlainLoaderFiles support/plain_loader.py)
gconv_embed(gconv_readable_aten gconv::readable::aten::LayerFiles layers.py)
gconv_embed(gconv_readable_aten gconv::readable::aten::SchemaFiles schemas.txt)
gconv_embed(gconv_readable_aten gconv::readable::aten::WrapperFiles wrappers.py)
