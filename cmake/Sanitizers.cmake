# The settings of scripts/sanitize and scripts/fuzz.

add_compile_options(-fsanitize=${GCONV_SANITIZE} -fno-sanitize-recover=all
                    # The map lets checkouts share the compiler's cache.
                    -g1 -fdebug-prefix-map=${PROJECT_BINARY_DIR}=.)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=${GCONV_SANITIZE})

if(GCONV_FUZZ)
  add_compile_options(-O1 -fsanitize=fuzzer-no-link)
else()
  # Instrumented code takes longer to optimise than the tests take to run it, except in the layers
  # that have the property GCONV_HOT.
  add_compile_options($<IF:$<BOOL:$<TARGET_PROPERTY:GCONV_HOT>>,-O1,-O0>)
endif()
