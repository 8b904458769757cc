gconv_add_layer(gconv_readable_converter
  SOURCES readable.cc
          aten/assembler.cc aten/body_printer.cc aten/budget.cc aten/builder.cc aten/data.cc
          aten/declaration.cc aten/interpreter.cc aten/interpreter_calls.cc
          aten/interpreter_expressions.cc aten/interpreter_regions.cc aten/library.cc
          aten/operations.cc aten/operators.cc aten/printer.cc aten/prologue.cc aten/schemas.cc
          aten/signature_printer.cc aten/size_checks.cc aten/stand_ins.cc aten/state_tables.cc
          aten/variables.cc
          file/annotation.cc file/digest.cc file/fingerprint.cc file/formula.cc file/idioms.cc
          file/outline.cc file/record.cc file/side_file.cc file/unsupported.cc file/weights_file.cc
          onnx/buffers.cc onnx/builder.cc onnx/graph_builder.cc onnx/graph_builder_calls.cc
          onnx/graph_builder_operations.cc onnx/graph_builder_statements.cc onnx/method_printer.cc
          onnx/method_printer_nodes.cc onnx/printer.cc onnx/runnable.cc onnx/scope.cc
          onnx/support.cc
          syntax/expression_parser.cc syntax/layout.cc syntax/lexer.cc syntax/literals.cc
          syntax/names.cc syntax/parser.cc syntax/source_error.cc
  PUBLIC gconv_files gconv_ir
  PRIVATE gconv_safetensors)
gconv_embed(gconv_readable_converter gconv::readable::SupportFiles
  onnx/support/core.py onnx/support/arguments.py onnx/support/elementwise.py
  onnx/support/activations.py onnx/support/creation.py onnx/support/shapes.py
  onnx/support/indexing.py onnx/support/reductions.py onnx/support/linear.py
  onnx/support/windows.py onnx/support/resizing.py onnx/support/normalization.py
  onnx/support/control.py onnx/support/sequences.py onnx/support/casts.py
  onnx/support/quantization.py onnx/support/pools.py onnx/support/sampling.py
  onnx/support/detection.py onnx/support/recurrent.py onnx/support/attention.py
  onnx/support/losses.py onnx/support/signals.py onnx/support/randomness.py
  onnx/support/optimizers.py onnx/support/features.py onnx/support/fused.py
  onnx/support/fused_attention.py)
gconv_embed(gconv_readable_converter gconv::readable::aten::LibraryFiles
  aten/support/running.py aten/support/loading.py aten/support/checking.py)
gconv_embed(gconv_readable_converter gconv::readable::aten::SchemaFiles aten/schemas.txt)
gconv_embed(gconv_readable_converter gconv::readable::aten::WrapperFiles aten/wrappers.py)
