# Builds the package into <build>/python/gconv, from where it can be imported as it is.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The bindings name things as Python does, so they would clash in one translation unit.
set(CMAKE_UNITY_BUILD OFF)
set(package ${CMAKE_CURRENT_BINARY_DIR}/gconv)
nanobind_add_module(gconv_python NB_SUPPRESS_WARNINGS STABLE_ABI extension/formulas.cc
                    extension/gpu.cc extension/module.cc extension/records.cc extension/remote.cc
                    extension/session.cc extension/storages.cc)
target_link_libraries(gconv_python PRIVATE gconv::gconv deps::dlpack gconv_archive gconv_cuda
                                           gconv_ir gconv_pt2_converter gconv_readable_onnx
                                           gconv_reports gconv_repro gconv_runtime)
# torch, onnx and onnxruntime each bring other versions of the libraries that are linked in here.
target_link_options(gconv_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(gconv_python PROPERTIES OUTPUT_NAME _native
                                              LIBRARY_OUTPUT_DIRECTORY ${package})
foreach(library nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)
  endif()
endforeach()

# gconv/_onnx/support is a link to the operators that readable code embeds.
file(GLOB_RECURSE sources FOLLOW_SYMLINKS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     gconv/*.py gconv/*.js gconv/*.pyi gconv/py.typed)
foreach(source ${sources})
  get_filename_component(folder ${source} DIRECTORY)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source}
       SYMBOLIC)
endforeach()

# As pyproject.toml does for an installed package, this lets torch.compile find the backend.
set(distribution ${CMAKE_CURRENT_BINARY_DIR}/gconv.dist-info)
file(WRITE ${distribution}/METADATA
     "Metadata-Version: 2.1\nName: gconv\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${distribution}/entry_points.txt
     "[torch_dynamo_backends]\ngconv = gconv._backend.entry_point:backend\n")
