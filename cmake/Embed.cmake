# gconv_embed(<target> <qualified function name> <file>...)
# Compiles text files into <target>, defining `std::span<const EmbeddedFile> function()`.
function(gconv_embed target function)
  string(MAKE_C_IDENTIFIER ${function} stem)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${stem}.cc)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE files)
  set(script ${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -DFUNCTION=${function} "-DFILES=${files}"
            -P ${script}
    DEPENDS ${files} ${script}
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # The standard promises literals of only 64 KiB, but g++ and clang have no limit.
  set_source_files_properties(${output} PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
endfunction()
