set(vectorised attention_kernel.cc chain.cc copy.cc elementwise_loops.cc gemm.cc microkernel.cc
               narrow_kernel.cc panel.cc vector.cc winograd.cc)
gconv_add_layer(gconv_cpu
  SOURCES attention.cc attention_job.cc constants.cc cpu_backend.cc elementwise.cc
          elementwise_operations.cc epilogue.cc
          indexing.cc lookup.cc matmul_conv.cc narrow_gemm.cc narrow_matmul.cc narrow_panels.cc
          ordering.cc pool.cc reference.cc rows.cc ${vectorised}
  PUBLIC gconv_schedule)

# These loops vectorise only if math functions may ignore errno and the exception flags.
set_source_files_properties(${vectorised}
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast;-fopenmp-simd")

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_compile_options(gconv_cpu PRIVATE
    # It warns of a loop that it cannot vectorise, as none can be under the sanitizers.
    -Wno-pass-failed
    # Without this, clang 22 never emits a local constructor that only target_clones code calls.
    "SHELL:-Xclang -mno-constructor-aliases")
endif()
