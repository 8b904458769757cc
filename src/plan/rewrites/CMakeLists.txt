target_sources(gconv_plan PRIVATE
  attention.cc duplicates.cc norms.cc precision.cc rewrites.cc term.cc unpacked_weights.cc
  weight_cache.cc weights.cc)
