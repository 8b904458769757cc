gconv_add_layer(gconv_lower
  SOURCES call.cc dtypes.cc emitter.cc factorizations.cc guards.cc infer_types.cc loops.cc lower.cc
          metadata.cc number_ops.cc op_traits.cc ops.cc rearrange.cc reduce.cc special.cc
          split_count.cc translator.cc value.cc variants.cc weights.cc
          infer/elementwise.cc infer/infer.cc infer/layers.cc infer/promotion.cc infer/selection.cc
          infer/sequences.cc infer/shapes.cc infer/tensor_info.cc
          passes/aliases.cc passes/dead_nodes.cc passes/fold_vmaps.cc passes/functionalize.cc
          passes/inline_modes.cc passes/layout.cc passes/renumber.cc
          rules/activation.cc rules/arithmetic.cc rules/attention.cc rules/calculus.cc
          rules/checks.cc rules/complex.cc rules/convolution.cc rules/creation.cc rules/detection.cc
          rules/einsum.cc rules/embedding.cc rules/fourier.cc rules/indexing.cc rules/joining.cc
          rules/linear_algebra.cc rules/logic.cc rules/loss.cc rules/math.cc rules/matmul.cc
          rules/normalization.cc rules/numbers.cc rules/padding.cc rules/pooling.cc
          rules/quantization.cc rules/random.cc rules/recurrent.cc rules/reduction.cc
          rules/regions.cc rules/reordering.cc rules/resampling.cc rules/rules.cc rules/scatter.cc
          rules/sorting.cc rules/spatial.cc rules/special_functions.cc rules/statistics.cc
          rules/views.cc
  PUBLIC gconv_ir
  PRIVATE deps::json)
