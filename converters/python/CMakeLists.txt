gconv_add_layer(gconv_python_converter
  SOURCES annotation.cc buffers.cc builder.cc digest.cc expression_parser.cc fingerprint.cc formula.cc
          graph_builder.cc graph_builder_calls.cc graph_builder_operations.cc
          graph_builder_statements.cc idioms.cc layout.cc lexer.cc literals.cc method_printer.cc
          method_printer_nodes.cc names.cc outline.cc parser.cc printer.cc python.cc record.cc
          runnable.cc scope.cc side_file.cc source_error.cc support.cc unsupported.cc
          weights_file.cc
          aten/assembler.cc aten/body_printer.cc aten/budget.cc aten/builder.cc aten/data.cc
          aten/declaration.cc aten/interpreter.cc aten/interpreter_calls.cc
          aten/interpreter_expressions.cc aten/interpreter_regions.cc aten/library.cc
          aten/operations.cc aten/operators.cc aten/printer.cc aten/prologue.cc aten/schemas.cc
          aten/signature_printer.cc aten/size_checks.cc aten/stand_ins.cc aten/state_tables.cc
          aten/variables.cc
  PUBLIC gconv_ir
  PRIVATE gconv_safetensors)
gconv_embed(gconv_python_converter gconv::python::SupportFiles
  support/core.py support/arguments.py support/elementwise.py support/activations.py
  support/creation.py support/shapes.py support/indexing.py support/reductions.py
  support/linear.py support/windows.py support/resizing.py support/normalization.py
  support/control.py support/sequences.py support/casts.py support/quantization.py
  support/pools.py support/sampling.py support/detection.py support/recurrent.py
  support/attention.py support/losses.py support/signals.py support/randomness.py
  support/optimizers.py support/features.py support/fused.py support/fused_attention.py)
gconv_embed(gconv_python_converter gconv::python::aten::LibraryFiles
  aten/support/running.py aten/support/loading.py aten/support/checking.py)
gconv_embed(gconv_python_converter gconv::python::aten::SchemaFiles aten/schemas.txt)
gconv_embed(gconv_python_converter gconv::python::aten::WrapperFiles aten/wrappers.py)
