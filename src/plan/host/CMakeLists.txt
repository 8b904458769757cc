target_sources(gconv_plan PRIVATE steps.cc)
