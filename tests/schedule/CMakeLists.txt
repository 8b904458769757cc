gconv_add_test(schedule_test SOURCES memory_test.cc schedule_test.cc text_test.cc
               NEEDS gconv_backend_cases)

add_executable(describe_schedules describe_schedules.cc)
target_link_libraries(describe_schedules
  PRIVATE gconv::gconv gconv_archive gconv_cuda gconv_lower gconv_onnx_converter gconv_runtime)
set_target_properties(describe_schedules
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
