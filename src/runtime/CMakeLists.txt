gconv_add_layer(gconv_runtime
  SOURCES cache_growth.cc carry.cc inputs.cc named_value.cc program.cc recorder.cc runner.cc
          samples.cc segment.cc slot.cc state.cc
          host/arrays.cc host/control.cc host/features.cc host/forest.cc host/interpreted.cc
          host/linear_models.cc host/preprocessing.cc host/random.cc host/scores.cc
          host/selection.cc host/sequences.cc host/steps.cc host/strings.cc host/trees.cc
  PUBLIC gconv_rewrites gconv_trace)
