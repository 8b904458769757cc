gconv_add_layer(gconv
  SOURCES bundle.cc compare.cc diff.cc dlpack.cc draw.cc examine.cc formats.cc inputs.cc inspect.cc
          kernels.cc module.cc progress.cc repro.cc runner.cc save.cc session.cc tensor.cc
          tensor_files.cc trace.cc verify.cc
  PRIVATE gconv_archive gconv_cpu gconv_cuda gconv_diff gconv_ir gconv_lower gconv_onnx_converter
          gconv_plan gconv_pt2_converter gconv_python_converter gconv_repro gconv_safetensors
          gconv_state_dict deps::dlpack deps::json)
target_include_directories(gconv PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(gconv PUBLIC cxx_std_20)
add_library(gconv::gconv ALIAS gconv)
