# Only the toolkit's headers are used. FindCUDAToolkit would insist on nvcc and libcudart as well.
if(GCONV_CUDA AND NOT cuda_HEADERS_COMPILE)
  find_path(cuda_INCLUDE_DIR nvrtc.h
    HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda
    PATH_SUFFIXES include)
  # A failure is not remembered, so that a toolkit installed later is found.
  unset(cuda_HEADERS_COMPILE CACHE)
  if(cuda_INCLUDE_DIR)
    include(CheckCXXSourceCompiles)
    set(CMAKE_REQUIRED_INCLUDES ${cuda_INCLUDE_DIR})
    check_cxx_source_compiles("
      #include <cublas_v2.h>
      #include <cuda.h>
      int main() { static_assert(CUDA_VERSION / 1000 == 13); }" cuda_HEADERS_COMPILE)
  endif()
endif()

if(NOT GCONV_CUDA OR NOT cuda_HEADERS_COMPILE)
  message(STATUS "No CUDA backend: GCONV_CUDA is off, or the CUDA 13 Toolkit was not found")
  gconv_add_layer(gconv_cuda SOURCES absent.cc support.cc PUBLIC gconv_schedule)
  return()
endif()

add_library(deps::cuda INTERFACE IMPORTED GLOBAL)
target_include_directories(deps::cuda INTERFACE ${cuda_INCLUDE_DIR})

gconv_add_layer(gconv_cuda
  SOURCES attention.cc command.cc conv_pool.cc cuda_backend.cc disk_cache.cc elementwise.cc
          executable.cc indexing.cc kernel_cache.cc kernel_source.cc matmul.cc precompile.cc
          quantized_matmul.cc replay.cc rows.cc shared_bytes.cc support.cc upload.cc
          driver/blas.cc driver/compiler.cc driver/device.cc driver/driver.cc driver/libraries.cc
          driver/memory.cc
  PUBLIC gconv_schedule
  PRIVATE deps::cuda)

find_path(cudnn_INCLUDE_DIR cudnn_graph.h HINTS ${cuda_INCLUDE_DIR} ENV CUDNN_HOME
          PATH_SUFFIXES include)
if(GCONV_CUDNN AND cudnn_INCLUDE_DIR)
  add_library(deps::cudnn INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::cudnn INTERFACE ${cudnn_INCLUDE_DIR})
  target_sources(gconv_cuda PRIVATE dnn.cc driver/dnn_api.cc)
  target_link_libraries(gconv_cuda PRIVATE deps::cudnn)
else()
  message(STATUS "No cuDNN: GCONV_CUDNN is off, or the headers of cuDNN 9 were not found")
  target_sources(gconv_cuda PRIVATE dnn_absent.cc)
endif()

gconv_embed(gconv_cuda gconv::cuda::KernelFiles
  kernels/arguments.h kernels/elements.cuh kernels/fragments.cuh kernels/loops.cuh
  kernels/operations.cuh kernels/packs.cuh kernels/rows.cuh kernels/tiles.cuh
  kernels/arg_reduce.cu kernels/arg_sort.cu kernels/attention.cu kernels/elementwise.cu
  kernels/gather.cu kernels/mat_mul.cu kernels/norm.cu kernels/pool.cu kernels/quantized_mat_mul.cu
  kernels/reduce.cu kernels/scan.cu kernels/scatter.cu kernels/softmax.cu kernels/unfold.cu)
