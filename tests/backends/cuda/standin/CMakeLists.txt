# Stand-ins for CUDA's libraries, under their own names, in a folder of their own. A program uses
# them by having that folder on its library path. They are never installed.

find_library(nvrtc_LIBRARY libnvrtc.so.13 HINTS ${cuda_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib
             REQUIRED)
# The shim relies on the way that g++ instruments accesses, whatever builds the rest.
find_program(standin_COMPILER g++ REQUIRED)

# gconv_add_standin(<name> <major version> <source>...)
function(gconv_add_standin name version)
  add_library(standin_${name} SHARED ${ARGN})
  target_include_directories(standin_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
  target_link_libraries(standin_${name} PUBLIC deps::cuda PRIVATE gconv_base)
  target_compile_options(standin_${name} PRIVATE -O2)
  set_target_properties(standin_${name} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.${version} CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standin)
endfunction()

gconv_add_standin(cuda 1 context.cc cubin.cc driver.cc fibers.cc host_kernel.cc memory.cc)
target_sources(standin_cuda PRIVATE capture.cc events.cc)
gconv_embed(standin_cuda gconv::standin::ShimFiles machine.h shim.cuh)
target_compile_definitions(standin_cuda PRIVATE
  STANDIN_COMPILER="${standin_COMPILER}" STANDIN_CACHE="${GCONV_TEST_CACHE}/standin-cache")
# Neither sanitizers nor shadow stacks can follow a switch of stacks, and a tail call would give up
# the frame that a later jump returns to.
set_source_files_properties(fibers.cc PROPERTIES COMPILE_OPTIONS
                            "-fno-sanitize=all;-fcf-protection=none;-fno-optimize-sibling-calls")

gconv_add_standin(cublas 13 cublas.cc gemm.cc)
target_link_libraries(standin_cublas PRIVATE standin_cuda)
set_source_files_properties(gemm.cc PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd")
target_compile_options(standin_cublas PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

gconv_add_standin(nvrtc 13 nvrtc.cc)
target_compile_definitions(standin_nvrtc PRIVATE STANDIN_REAL_NVRTC="${nvrtc_LIBRARY}")

add_custom_target(standin DEPENDS standin_cuda standin_cublas standin_nvrtc)

if(TARGET deps::cudnn)
  find_library(cudnn_LIBRARY libcudnn.so.9 HINTS ${cudnn_INCLUDE_DIR}/.. PATH_SUFFIXES lib64 lib
               REQUIRED)
  gconv_add_standin(cudnn 9 convolution.cc cudnn.cc)
  gconv_embed(standin_cudnn gconv::standin::DeviceFiles h100.json)
  target_link_libraries(standin_cudnn PRIVATE deps::cudnn standin_cuda standin_cublas)
  target_compile_definitions(standin_cudnn PRIVATE STANDIN_REAL_CUDNN="${cudnn_LIBRARY}")
  add_dependencies(standin standin_cudnn)
endif()
