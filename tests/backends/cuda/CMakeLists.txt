# Its own definitions keep the library's out of the link, so that every build tests them.
gconv_add_test(cuda_absent_test
  SOURCES absent_test.cc ${PROJECT_SOURCE_DIR}/src/backends/cuda/absent.cc NEEDS gconv_cuda)
if(NOT GCONV_CUDA)
  message(WARNING "The CUDA backend will not be tested: GCONV_CUDA is off")
  return()
endif()

# The table also runs on a real driver, from tests/gpu.
add_library(cuda_cases OBJECT cases_test.cc)
target_link_libraries(cuda_cases PUBLIC gconv_cuda gconv_backend_cases deps::cuda)

# The stand-in needs the real NVRTC and cuDNN.
set(toolkit HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES lib64 lib)
find_library(nvrtc_LIBRARY libnvrtc.so.13 ${toolkit})
find_library(cudnn_LIBRARY libcudnn.so.9 ${toolkit})
if(NOT nvrtc_LIBRARY OR NOT cudnn_LIBRARY)
  message(WARNING "The CUDA backend will not be tested: CUDA_HOME has no CUDA 13 with cuDNN 9")
  return()
endif()
add_subdirectory(standin)

# Linking a stand-in puts its folder on the test's run path, where the backend then finds them all.
gconv_add_test(cuda_test
  SOURCES backend_test.cc dnn_test.cc epilogue_test.cc exchange_test.cc graph_test.cc
          standin_test.cc startup_test.cc
  NEEDS cuda_cases standin_cuda standin_cublasLt gconv::gconv deps::dlpack)
add_dependencies(cuda_test standin)
set_source_files_properties(exchange_test.cc PROPERTIES COMPILE_DEFINITIONS
                            GCONV_TESTDATA="${PROJECT_SOURCE_DIR}/testdata")
set_source_files_properties(startup_test.cc PROPERTIES COMPILE_DEFINITIONS
                            GCONV_TESTS_CACHE="${GCONV_TEST_CACHE}/user-cache")

add_executable(count_calls count_calls.cc)
target_link_libraries(count_calls PRIVATE gconv::gconv standin_cuda)
add_dependencies(count_calls standin)
set_target_properties(count_calls PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

file(CONFIGURE OUTPUT empty.cc CONTENT "")
add_library(empty_library SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
gconv_add_test(cuda_libraries_test SOURCES libraries_test.cc NEEDS gconv_cuda deps::cuda)
add_dependencies(cuda_libraries_test empty_library)
target_compile_definitions(cuda_libraries_test PRIVATE GCONV_NVRTC="${nvrtc_LIBRARY}"
                           GCONV_EMPTY_LIBRARY="$<TARGET_FILE:empty_library>")
