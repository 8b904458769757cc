target_sources(gconv_plan PRIVATE
  activation.cc call.cc creation.cc einsum.cc fourier.cc grid_sample.cc indexing.cc linear.cc
  math.cc normalization.cc ordering.cc recurrent.cc reduction.cc resampling.cc rules.cc shape.cc)
add_subdirectory(quantized)
