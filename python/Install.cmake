# What the wheel holds beside the Python sources. It carries its shared libraries, so that it does
# not need the build cache.

set_target_properties(gconv_cli gconv_python PROPERTIES INSTALL_RPATH "$ORIGIN")
install(TARGETS gconv_cli gconv_python DESTINATION gconv)
install(FILES ${protobuf_LIBRARY} DESTINATION gconv)
install(FILES python/_gconv_command.py DESTINATION .)

install(DIRECTORY ${licences_DIR}/ DESTINATION gconv/licences)
file(GLOB nanobind_licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/*)
install(FILES ${nanobind_licence} DESTINATION gconv/licences/nanobind)
