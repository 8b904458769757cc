gconv_add_test(api_test SOURCES api_test.cc options_test.cc NEEDS gconv::gconv deps::dlpack)
set_source_files_properties(options_test.cc PROPERTIES COMPILE_OPTIONS -Wmissing-field-initializers)
target_compile_definitions(api_test PRIVATE GCONV_TESTDATA="${PROJECT_SOURCE_DIR}/testdata")

# Built here too, so that it is linted.
add_executable(run_model ${PROJECT_SOURCE_DIR}/examples/run_model/main.cc)
target_link_libraries(run_model PRIVATE gconv_shared)
set_target_properties(run_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

add_executable(run_each run_each.cc)
target_link_libraries(run_each PRIVATE gconv::gconv)
set_target_properties(run_each PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
