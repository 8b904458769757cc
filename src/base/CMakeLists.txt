gconv_add_layer(gconv_base
  SOURCES array.cc cancellation.cc dtype.cc elements.cc format.cc hash.cc parallel.cc processor.cc
          profiler.cc read_ahead.cc shape.cc shared_library.cc storage.cc stream.cc text.cc
          thread_pool.cc
  PUBLIC deps::fmt
  PRIVATE deps::xxhash Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(gconv_base PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(gconv_base PUBLIC GCONV_VERSION="${PROJECT_VERSION}")
set_source_files_properties(hash.cc PROPERTIES COMPILE_OPTIONS -O3)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_sources(gconv_base PRIVATE hash_avx2.cc)
  set_source_files_properties(hash_avx2.cc PROPERTIES COMPILE_OPTIONS "-O2;-mavx2")
endif()
# It defines a public function.
set_source_files_properties(dtype.cc PROPERTIES COMPILE_OPTIONS -fvisibility=default)
