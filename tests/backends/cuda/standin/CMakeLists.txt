# Stand-ins for CUDA's libraries, under their own names, in a folder of their own. A program uses
# them by having that folder on its library path. They are never installed.

# The shim relies on the way that g++ instruments accesses, whatever builds the rest.
find_program(standin_COMPILER g++ REQUIRED)

# gconv_add_standin(<name> <suffix> <source>...)
function(gconv_add_standin name suffix)
  add_library(standin_${name} SHARED ${ARGN})
  target_include_directories(standin_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
  target_link_libraries(standin_${name} PUBLIC deps::cuda PRIVATE gconv_base)
  target_compile_options(standin_${name} PRIVATE -O2)
  # The real library of the same name may be in the process too, and would be found in place of a
  # stand-in that cuDNN had closed.
  target_link_options(standin_${name} PRIVATE -Wl,-Bsymbolic-functions -Wl,-z,nodelete)
  set_target_properties(standin_${name} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX ${suffix} CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/standin)
  add_dependencies(standin standin_${name})
endfunction()

add_custom_target(standin)

gconv_add_standin(cuda .so.1 capture.cc context.cc cubin.cc driver.cc events.cc fibers.cc
                  for_cudnn.cc gemm.cc host_kernel.cc memory.cc)
gconv_embed(standin_cuda gconv::standin::ShimFiles machine.h shim.cuh)
target_compile_definitions(standin_cuda PRIVATE
  STANDIN_COMPILER="${standin_COMPILER}" STANDIN_CACHE="${GCONV_TEST_CACHE}/standin-cache")
# Neither sanitizers nor shadow stacks can follow a switch of stacks, and a tail call would give up
# the frame that a later jump returns to.
set_source_files_properties(fibers.cc PROPERTIES COMPILE_OPTIONS
                            "-fno-sanitize=all;-fcf-protection=none;-fno-optimize-sibling-calls")
set_source_files_properties(gemm.cc PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd")
target_compile_options(standin_cuda PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

gconv_add_standin(cublasLt .so.13 cublas_lt.cc)
target_link_libraries(standin_cublasLt PRIVATE standin_cuda)

gconv_add_standin(nvrtc .so.13 nvrtc.cc)
target_compile_definitions(standin_nvrtc PRIVATE STANDIN_REAL_NVRTC="${nvrtc_LIBRARY}")

gconv_add_standin(cudnn .so.9 convolution.cc cudnn.cc cudnn_graphs.cc)
gconv_embed(standin_cudnn gconv::standin::DeviceFiles h100.json)
target_link_libraries(standin_cudnn PRIVATE standin_cuda)
target_compile_definitions(standin_cudnn PRIVATE STANDIN_REAL_CUDNN="${cudnn_LIBRARY}")

gconv_add_standin(redirect .so redirect.cc)
target_link_libraries(standin_redirect PRIVATE -Wl,--no-as-needed standin_cuda)
target_compile_definitions(standin_redirect PRIVATE STANDIN_FOLDER="${PROJECT_BINARY_DIR}/tests/standin")
