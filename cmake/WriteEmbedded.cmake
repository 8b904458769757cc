# The build step behind gconv_embed: writes FILES into the C++ source OUTPUT, as FUNCTION.

string(REGEX MATCH "^(.*)::(.*)$" _ ${FUNCTION})
set(namespace ${CMAKE_MATCH_1})
set(name ${CMAKE_MATCH_2})
set(rows "")
foreach(file IN LISTS FILES)
  get_filename_component(base ${file} NAME)
  file(READ ${file} text)
  string(APPEND rows "      {\"${base}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"base/embedded.h\"

namespace ${namespace} {

std::span<const EmbeddedFile> ${name}() {
  static constexpr EmbeddedFile kFiles[] = {
${rows}  };
  return kFiles;
}

}  // namespace ${namespace}
")
