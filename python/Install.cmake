# What the wheel holds beside the Python sources. It carries its shared libraries, so that it needs
# neither the build cache nor a compiler's runtime.

set_target_properties(gconv_cli gconv_python PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS gconv_cli gconv_python DESTINATION gconv)
install(FILES ${protobuf_LIBRARY} DESTINATION gconv)
install(FILES python/_gconv_command.py DESTINATION .)

# It keeps its own name, so that a process which also runs PyTorch loads only one.
if(OpenMP_gomp_LIBRARY)
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} runtime)
  install(FILES ${runtime} DESTINATION gconv RENAME libgomp.so.1)
endif()

install(DIRECTORY ${licences_DIR}/ DESTINATION gconv/licences)
file(GLOB nanobind_licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/*)
install(FILES ${nanobind_licence} DESTINATION gconv/licences/nanobind)
