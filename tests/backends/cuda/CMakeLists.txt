if(NOT TARGET deps::cuda)
  gconv_add_test(cuda_absent_test SOURCES absent_test.cc NEEDS gconv_cuda)
  return()
endif()

add_subdirectory(standin)

# The table also runs on a real driver, from tests/gpu.
add_library(cuda_cases OBJECT cases_test.cc)
target_link_libraries(cuda_cases PUBLIC gconv_cuda gconv_backend_cases)

# Linking a stand-in puts its folder on the test's run path, where the backend then finds them all.
gconv_add_test(cuda_test SOURCES backend_test.cc graph_test.cc standin_test.cc
               NEEDS cuda_cases standin_cuda standin_cublas)
add_dependencies(cuda_test standin)
target_sources(cuda_test PRIVATE exchange_test.cc startup_test.cc)
target_link_libraries(cuda_test PRIVATE gconv::gconv deps::dlpack)
set_source_files_properties(exchange_test.cc PROPERTIES COMPILE_DEFINITIONS
                            GCONV_TESTDATA="${PROJECT_SOURCE_DIR}/testdata")
set_source_files_properties(startup_test.cc PROPERTIES COMPILE_DEFINITIONS
                            GCONV_TESTS_CACHE="${GCONV_TEST_CACHE}/user-cache")
if(TARGET deps::cudnn)
  target_sources(cuda_test PRIVATE dnn_test.cc)
endif()

add_executable(count_calls count_calls.cc)
target_link_libraries(count_calls PRIVATE gconv::gconv standin_cuda)
add_dependencies(count_calls standin)
set_target_properties(count_calls PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

gconv_add_test(cuda_libraries_test SOURCES libraries_test.cc NEEDS gconv_cuda)
target_compile_definitions(cuda_libraries_test PRIVATE GCONV_CUDA_INCLUDE="${cuda_INCLUDE_DIR}")
