target_sources(gconv_plan PRIVATE
  activation.cc arguments.cc attention.cc call.cc convolution.cc creation.cc early_opsets.cc
  einsum.cc flex_attention.cc fourier.cc idioms.cc indexing.cc linear.cc linear_attention.cc math.cc
  normalization.cc optimizers.cc ordering.cc padding.cc pooling.cc recurrent.cc reduction.cc
  regions.cc resampling.cc rules.cc sampling.cc shape.cc signal.cc windows.cc)
add_subdirectory(microsoft)
add_subdirectory(quantized)
