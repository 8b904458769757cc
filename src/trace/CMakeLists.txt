gconv_add_layer(gconv_trace
  SOURCES branches.cc containers.cc scope.cc support.cc tracer.cc
          padding/lengths.cc padding/operators.cc padding/padded_node.cc padding/tracker.cc
          rules/activation.cc rules/arguments.cc rules/attention.cc rules/call.cc
          rules/convolution.cc rules/creation.cc rules/early_opsets.cc rules/einsum.cc
          rules/flex_attention.cc rules/fourier.cc rules/idioms.cc rules/indexing.cc rules/linear.cc
          rules/linear_attention.cc rules/math.cc rules/normalization.cc rules/optimizers.cc
          rules/ordering.cc rules/padding.cc rules/pooling.cc rules/recurrent.cc rules/reduction.cc
          rules/resampling.cc rules/roi_pooling.cc rules/rules.cc rules/sampling.cc rules/shape.cc
          rules/signal.cc rules/windows.cc
          rules/microsoft/activation.cc rules/microsoft/attention.cc
          rules/microsoft/group_query_attention.cc rules/microsoft/linear.cc
          rules/microsoft/normalization.cc
          rules/quantized/affine.cc rules/quantized/blocks.cc rules/quantized/casts.cc
          rules/quantized/dequantized.cc rules/quantized/exact.cc rules/quantized/fused_layers.cc
          rules/quantized/low_precision.cc rules/quantized/matmul_and_conv.cc
          rules/quantized/primitives.cc rules/quantized/qlinear_layers.cc
          rules/quantized/quantize_linear.cc
  PUBLIC gconv_ir gconv_prim)
