target_sources(gconv_plan PRIVATE casts.cc quantized.cc)
