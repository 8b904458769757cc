gconv_add_layer(gconv_state_dict
  SOURCES json_text.cc pickle.cc pickled_state.cc pickled_tensors.cc safetensors_state.cc shards.cc
          sharing.cc torch_file.cc
  PUBLIC gconv_files gconv_ir
  PRIVATE gconv_pt2_converter gconv_safetensors deps::json)
