# Assembles the prefix that gconv builds against, from conda-forge's packages (CONDA and CUDA) and
# the C++ sources in ONNX's wheel (ONNX_SITE). The conda prefix is not used as it is, because its
# lib/ holds a libstdc++ that must stay off every rpath.
cmake_minimum_required(VERSION 3.20)
project(gconv_sdk CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(staged ${CMAKE_BINARY_DIR}/staged)
file(MAKE_DIRECTORY ${staged}/bin ${staged}/lib)

function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY OUTPUT_QUIET)
endfunction()

# Copies conda's shared library `from` as `to`, which also becomes its soname. Further arguments
# are one more call of patchelf.
function(adopt from to)
  file(REAL_PATH ${CONDA}/lib/${from} source)
  configure_file(${source} ${staged}/lib/${to} COPYONLY)
  run(${CONDA}/bin/patchelf --set-soname ${to} ${staged}/lib/${to})
  run(${CONDA}/bin/patchelf --force-rpath --set-rpath "$ORIGIN" ${staged}/lib/${to})
  if(ARGN)
    run(${CONDA}/bin/patchelf ${ARGN} ${staged}/lib/${to})
  endif()
endfunction()

foreach(tool ccache flatc ninja)
  file(CREATE_LINK ${CONDA}/bin/${tool} ${staged}/bin/${tool} SYMBOLIC)
endforeach()
adopt(libgtest.so libgtest.so)
adopt(libgtest_main.so libgtest_main.so --replace-needed libgtest.so.1.15.2 libgtest.so)
adopt(libgmock.so libgmock.so --replace-needed libgtest.so.1.15.2 libgtest.so)

# Why protobuf's symbols are renamed. The wheel shares a process with torch, onnx and onnxruntime,
# which bring other versions of protobuf, and a process crashes if one version binds to another's
# symbols. A static library would hide them, but conda-forge's only static protobuf needs abseil and
# a newer libstdc++ than gconv supports, and neither it nor PyPI has protobuf's sources. So the
# shared library's symbols move to another namespace, and its users get -Dgoogle=gconv_google.
execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${CONDA}/lib/libprotobuf-lite.so
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "_Z[A-Za-z0-9_]*6google[A-Za-z0-9_]*" symbols "${listing}")
file(WRITE ${CMAKE_BINARY_DIR}/renames "")
foreach(symbol IN LISTS symbols)
  string(REPLACE 6google 12gconv_google renamed ${symbol})
  file(APPEND ${CMAKE_BINARY_DIR}/renames "${symbol} ${renamed}\n")
endforeach()
adopt(libprotobuf-lite.so libgconv_protobuf.so --rename-dynamic-symbols ${CMAKE_BINARY_DIR}/renames)

# ONNX is not patched: it is built statically, on protobuf-lite, with its own option for a namespace.
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/onnx)
run(${PYTHON} ${ONNX_SITE}/onnx/gen_proto.py --ml --lite --package gconv_onnx
    --output ${generated}/onnx onnx onnx-operators onnx-data)
file(GLOB protos ${generated}/onnx/*gconv_onnx*.proto)
run(${CONDA}/bin/protoc -I ${generated} --cpp_out ${generated} ${protos})

file(GLOB_RECURSE sources ${ONNX_SITE}/onnx/*.cc ${generated}/*.pb.cc)
list(FILTER sources EXCLUDE REGEX "/onnx/(test|backend)/|cpp2py_export")
add_library(gconv_onnx STATIC ${sources})
target_include_directories(gconv_onnx PRIVATE ${generated} ${ONNX_SITE} ${CONDA}/include)
target_compile_definitions(gconv_onnx PRIVATE
  NDEBUG google=gconv_google ONNX_ML=1 ONNX_NAMESPACE=gconv_onnx ONNX_USE_LITE_PROTO=1 __ONNX_NO_DOC_STRINGS)
target_compile_options(gconv_onnx PRIVATE
  -O1 -w -fvisibility=hidden -ffunction-sections -fdata-sections)
target_precompile_headers(gconv_onnx PRIVATE <onnx/defs/function.h> <onnx/defs/schema.h>)

set(CMAKE_INSTALL_MESSAGE NEVER)
install(TARGETS gconv_onnx DESTINATION lib)
install(FILES ${CONDA}/lib/libcrypto.a ${CONDA}/lib/libz.a ${CONDA}/lib/libzstd.a DESTINATION lib)
install(DIRECTORY ${staged}/ DESTINATION . USE_SOURCE_PERMISSIONS)
install(DIRECTORY ${ONNX_SITE}/onnx ${generated}/onnx DESTINATION include
        FILES_MATCHING PATTERN "*.h" PATTERN backend EXCLUDE)
foreach(headers CLI dlpack flatbuffers fmt gmock google gtest nlohmann openssl)
  install(DIRECTORY ${CONDA}/include/${headers} DESTINATION include)
endforeach()
install(DIRECTORY ${CUDA}/targets/x86_64-linux/include/ ${CUDA}/include/ DESTINATION include/nvidia)
foreach(header xxhash.h zconf.h zlib.h zstd.h zstd_errors.h)
  install(FILES ${CONDA}/include/${header} DESTINATION include)
endforeach()
