target_sources(gconv_plan PRIVATE
  affine.cc blocks.cc casts.cc conversions.cc exact.cc layers.cc narrow.cc networks.cc
  products.cc quantized.cc)
