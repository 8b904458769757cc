gconv_add_test(base_test
  SOURCES files_test.cc input_file_test.cc parallel_test.cc values_test.cc
  NEEDS gconv_base)

add_library(faults MODULE faults.cc)
set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(write_split write_split.cc)
target_link_libraries(write_split PRIVATE gconv_onnx_converter gconv_state_dict)
set_target_properties(write_split PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
