gconv_add_test(pt2_test
  SOURCES program_test.cc recognizes_test.cc size_expression_test.cc
  NEEDS gconv_files gconv_pt2_converter)

add_executable(dump_pt2 dump.cc)
target_link_libraries(dump_pt2 PRIVATE gconv_pt2_converter)
set_target_properties(dump_pt2 PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
