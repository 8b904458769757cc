gconv_add_layer(gconv_rewrites
  SOURCES attention.cc attention_operands.cc causal_masks.cc common_subexpressions.cc graph_rewriter.cc norms.cc
          precision.cc rewrites.cc unpacked_weights.cc weight_cache.cc weights.cc
  PUBLIC gconv_schedule)
