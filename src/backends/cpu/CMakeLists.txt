gconv_add_layer(gconv_cpu
  SOURCES attention.cc channelwise.cc constants.cc cpu_backend.cc elementwise.cc
          in_place_product.cc plain.cc products.cc rows.cc tile.cc vector.cc winograd.cc
  PUBLIC gconv_plan)

# These loops vectorise only if math functions may ignore errno and the exception flags.
set_source_files_properties(in_place_product.cc tile.cc vector.cc winograd.cc
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=fast;-fopenmp-simd")
