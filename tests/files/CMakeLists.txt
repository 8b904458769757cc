gconv_add_test(files_test
  SOURCES files_test.cc input_file_test.cc zip_test.cc
  NEEDS gconv_files)

add_library(faults MODULE faults.cc)
set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(write_split write_split.cc)
target_link_libraries(write_split PRIVATE gconv_onnx_converter gconv_state_dict)
set_target_properties(write_split PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
