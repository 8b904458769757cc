gconv_add_layer(gconv_commands
  SOURCES progress.cc repro.cc run.cc signals.cc view.cc
  PUBLIC gconv::gconv
  PRIVATE gconv_files)

add_executable(gconv_cli main.cc)
target_link_libraries(gconv_cli PRIVATE gconv_commands deps::cli11)
target_compile_definitions(gconv_cli PRIVATE GCONV_VERSION="${PROJECT_VERSION}")
set_target_properties(gconv_cli PROPERTIES OUTPUT_NAME gconv)
# Optimising CLI11 would double this file's long compile, to save microseconds.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O1)
