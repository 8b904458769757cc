target_sources(gconv_plan PRIVATE
  activation.cc attention.cc group_query_attention.cc linear.cc microsoft.cc normalization.cc)
