gconv_add_layer(gconv_runtime
  SOURCES cache_growth.cc carry.cc inputs.cc named_value.cc program.cc recorder.cc runner.cc
          samples.cc segment.cc slot.cc state.cc
          host/arrays.cc host/control.cc host/features.cc host/interpreted.cc host/random.cc
          host/selection.cc host/sequences.cc host/steps.cc host/strings.cc host/trees.cc
  PUBLIC gconv_rewrites gconv_trace)
