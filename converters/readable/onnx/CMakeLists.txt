gconv_add_layer(gconv_readable_onnx
  SOURCES buffers.cc builder.cc graph_builder.cc graph_builder_calls.cc graph_builder_operations.cc
          graph_builder_statements.cc layer_patterns.cc meaning.cc method_printer.cc
          method_printer_nodes.cc names.cc outline.cc patterns.cc printer.cc runnable.cc scope.cc
          scopes.cc support.cc tree_builder.cc tree_printer.cc unsupported.cc value_types.cc
  PUBLIC gconv_readable_tree)
gconv_embed(gconv_readable_onnx gconv::readable::onnx::LayerFiles layers.py)
gconv_embed(gconv_readable_onnx gconv::readable::onnx::SupportFiles
  support/core.py support/flat_loader.py support/tree_loader.py
  support/arguments.py support/elementwise.py support/activations.py
  support/creation.py support/shapes.py support/indexing.py support/reductions.py support/linear.py
  support/windows.py support/resizing.py support/normalization.py support/control.py
  support/sequences.py support/casts.py support/quantization.py support/pools.py support/sampling.py
  support/detection.py support/recurrent.py support/attention.py support/losses.py
  support/signals.py support/randomness.py support/optimizers.py support/features.py
  support/fused.py support/fused_attention.py)
