target_sources(gconv_plan PRIVATE
  arrays.cc control.cc features.cc interpreted.cc random.cc selection.cc sequences.cc steps.cc
  strings.cc trees.cc)
