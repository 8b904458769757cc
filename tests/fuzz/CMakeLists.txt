gconv_add_layer(gconv_fuzz_targets
  SOURCES mutate.cc round_trips.cc seal.cc seeds.cc targets.cc
  PUBLIC gconv_ir gconv_test_support
  PRIVATE gconv gconv_archive gconv_numpy gconv_onnx_converter gconv_pt2_converter
          gconv_readable_converter gconv_safetensors gconv_schema gconv_state_dict)

gconv_add_test(fuzz_test
  SOURCES limits_test.cc mutation_test.cc
  NEEDS gconv_archive gconv_fuzz_targets)
target_compile_definitions(fuzz_test PRIVATE GCONV_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_executable(make_seeds make_seeds.cc)
target_link_libraries(make_seeds PRIVATE gconv_fuzz_targets)

# Every build compiles the entry points, but only that of scripts/fuzz has a libFuzzer to link.
add_library(gconv_fuzz_entry OBJECT fuzzer.cc)
target_link_libraries(gconv_fuzz_entry PUBLIC gconv_fuzz_targets)
if(GCONV_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE gconv_fuzz_entry -fsanitize=fuzzer)
  # Only the readers' coverage should guide the search.
  target_compile_options(gconv_fuzz_targets PRIVATE -O1 -fno-sanitize=fuzzer-no-link)
endif()
