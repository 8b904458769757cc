if(NOT GCONV_CUDA)
  gconv_add_layer(gconv_cuda SOURCES absent.cc support.cc PUBLIC gconv_schedule)
  return()
endif()

gconv_add_layer(gconv_cuda
  SOURCES attention.cc command.cc convolution.cc cuda_backend.cc disk_cache.cc dnn_attention.cc
          dnn_convolution.cc elementwise.cc epilogue.cc epilogue_pattern.cc executable.cc
          indexing.cc kernel_cache.cc kernel_source.cc mat_vec.cc matmul.cc pool.cc precompile.cc
          quantized_matmul.cc replay.cc rows.cc shared_bytes.cc support.cc survey.cc upload.cc
          weights.cc
          driver/blas.cc driver/compiler.cc driver/device.cc driver/dnn.cc driver/dnn_api.cc
          driver/driver.cc driver/graph.cc driver/libraries.cc driver/memory.cc
  PUBLIC gconv_schedule
  PRIVATE deps::cuda)

gconv_embed(gconv_cuda gconv::cuda::KernelFiles
  kernels/arguments.h kernels/elements.cuh kernels/epilogue.cuh kernels/fragments.cuh
  kernels/loops.cuh kernels/operations.cuh kernels/packs.cuh kernels/rows.cuh kernels/tiles.cuh
  kernels/weights.cuh kernels/arg_reduce.cu kernels/arg_sort.cu kernels/attention.cu
  kernels/dequantize.cu kernels/elementwise.cu kernels/gather.cu kernels/mat_mul.cu
  kernels/mat_vec.cu kernels/norm.cu kernels/pool.cu kernels/reduce.cu kernels/scan.cu
  kernels/scatter.cu kernels/softmax.cu kernels/unfold.cu)
