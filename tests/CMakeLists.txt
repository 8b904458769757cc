include(GoogleTest)

# Tests are many and run briefly, so optimising them would cost more than it saves.
add_compile_options(-O0)

set(GCONV_TEST_CACHE ${PROJECT_BINARY_DIR}/tests CACHE PATH "Where tests keep compiled kernels")

# All that ctest runs.
add_custom_target(unit_tests)

# gconv_add_test(<target> SOURCES <file>... NEEDS <target>...)
function(gconv_add_test target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;NEEDS")
  add_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ${arg_NEEDS} gconv_test_support deps::gtest_main)
  set_target_properties(${target} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  add_dependencies(unit_tests ${target})
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

add_subdirectory(support)
add_subdirectory(base)
add_subdirectory(files)
add_subdirectory(ir)
add_subdirectory(archive)
add_subdirectory(prim)
add_subdirectory(lower)
add_subdirectory(schedule)
add_subdirectory(rewrites)
add_subdirectory(backends)
add_subdirectory(backends/cpu)
add_subdirectory(backends/cuda)
add_subdirectory(converters/safetensors)
add_subdirectory(converters/onnx)
add_subdirectory(converters/pt2)
add_subdirectory(converters/readable)
add_subdirectory(fuzz)
add_subdirectory(api)
add_subdirectory(gpu)
