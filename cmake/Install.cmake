# What `cmake --install` and CPack deliver: the command, the headers, a shared library and a package
# for find_package(gconv).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The command links the layers statically, which starts sooner.
install(TARGETS gconv_cli)
file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(gconv_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries}")

install(TARGETS gconv_shared EXPORT gconv INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/gconv TYPE INCLUDE)
install(FILES ${protobuf_LIBRARY} TYPE LIB)
install(FILES LICENSE NOTICE TYPE DOC)
install(DIRECTORY ${licences_DIR}/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/licences)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gconv)
install(EXPORT gconv NAMESPACE gconv:: FILE gconvConfig.cmake DESTINATION ${package_dir})
# A program written for one release builds against every later one.
write_basic_package_version_file(gconvConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gconvConfigVersion.cmake DESTINATION ${package_dir})

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_SYSTEM_NAME ${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
include(CPack)
