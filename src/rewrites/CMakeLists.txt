gconv_add_layer(gconv_rewrites
  SOURCES attention.cc duplicates.cc norms.cc precision.cc rewrites.cc term.cc unpacked_weights.cc
          weight_cache.cc weights.cc
  PUBLIC gconv_schedule)
