# The programs in the bundle that scripts/gpu-check packs. They link no stand-in.

if(NOT GCONV_CUDA)
  return()
endif()

add_executable(run_cases run_cases.cc)
target_link_libraries(run_cases PRIVATE gconv::gconv)

add_executable(operator_table)
target_link_libraries(operator_table PRIVATE cuda_cases deps::gtest_main)

set_target_properties(run_cases operator_table PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
