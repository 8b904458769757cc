gconv_add_layer(gconv
  SOURCES dlpack.cc formats.cc gpu_exchange.cc history.cc kernels.cc module.cc reports.cc repro.cc
          save.cc session.cc stored_files.cc tensor.cc tensor_files.cc verify.cc
  PRIVATE gconv_archive gconv_cpu gconv_cuda gconv_ir gconv_lower gconv_numpy gconv_onnx_converter
          gconv_pt2_converter gconv_readable_converter gconv_reports gconv_repro gconv_runtime
          gconv_safetensors gconv_state_dict gconv_type_inference deps::dlpack)
target_include_directories(gconv PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(gconv PUBLIC cxx_std_20)
add_library(gconv::gconv ALIAS gconv)

# The installed form of the library. Within the build, the layers are linked statically.
set_target_properties(gconv PROPERTIES CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(gconv_shared SHARED $<TARGET_OBJECTS:gconv>)
target_link_libraries(gconv_shared PRIVATE gconv)
# Its threads last as long as the process, so it is never unloaded.
target_link_options(gconv_shared PRIVATE -Wl,--version-script=${exports} -Wl,--no-undefined
                                         -Wl,-z,nodelete)
target_include_directories(gconv_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(gconv_shared INTERFACE cxx_std_20)
# Option structs grow, so a program is rebuilt for each release.
set_target_properties(gconv_shared PROPERTIES OUTPUT_NAME gconv EXPORT_NAME gconv
  SOVERSION ${PROJECT_VERSION} INSTALL_RPATH "$ORIGIN" LINK_DEPENDS ${exports})
