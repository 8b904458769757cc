set(schema ${PROJECT_SOURCE_DIR}/schema/gmod.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
# The names and the reflection let the decoder report fields that it does not know.
add_custom_command(
  OUTPUT ${generated}/schema/gmod_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --gen-name-strings --reflect-types --warnings-as-errors
          -o ${generated}/schema ${schema}
  DEPENDS ${schema} ${FLATC}
  VERBATIM)
add_library(gconv_schema INTERFACE ${generated}/schema/gmod_generated.h)
target_include_directories(gconv_schema SYSTEM INTERFACE ${generated})
target_link_libraries(gconv_schema INTERFACE deps::flatbuffers)

gconv_add_layer(gconv_archive
  SOURCES base_links.cc chunks.cc codec.cc content_id.cc decode_index.cc distributed.cc
          duplicates.cc encode_index.cc find_base.cc frames.cc header.cc history.cc keep_bases.cc
          placement.cc planes.cc prune.cc reader.cc source.cc verify.cc write_storages.cc writer.cc
  PUBLIC gconv_files gconv_ir
  PRIVATE gconv_schema deps::openssl deps::zstd)
set_source_files_properties(planes.cc PROPERTIES COMPILE_OPTIONS -O3)
