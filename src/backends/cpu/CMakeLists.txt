set(vectorised copy.cc maps.cc panel.cc product.cc tile.cc vector.cc winograd.cc)
gconv_add_layer(gconv_cpu
  SOURCES attention.cc constants.cc cpu_backend.cc elementwise.cc epilogue.cc indexing.cc
          linear.cc ordering.cc plain.cc pool.cc rows.cc ${vectorised}
  PUBLIC gconv_plan)

# These loops vectorise only if math functions may ignore errno and the exception flags.
set_source_files_properties(${vectorised}
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast;-fopenmp-simd")
