# Finds each dependency and wraps it in a target named deps::<name>. Nothing is installed here:
# scripts/build provides a prefix that holds them all.

find_package(Threads REQUIRED)
find_program(FLATC flatc REQUIRED)

# gconv_find(<name> HEADER <file> [FOLDER <under include>] [LIBRARY <name>]
#            [DEFINES <definition>...] [NEEDS <target>...])
function(gconv_find name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;FOLDER;LIBRARY" "DEFINES;NEEDS")
  find_path(${name}_INCLUDE_DIR ${arg_HEADER} PATH_SUFFIXES ${arg_FOLDER} REQUIRED)
  add_library(deps::${name} INTERFACE IMPORTED)
  target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIR})
  target_compile_definitions(deps::${name} INTERFACE ${arg_DEFINES})
  if(arg_LIBRARY)
    find_library(${name}_LIBRARY ${arg_LIBRARY} REQUIRED)
    target_link_libraries(deps::${name} INTERFACE ${${name}_LIBRARY})
  endif()
  target_link_libraries(deps::${name} INTERFACE ${arg_NEEDS})
endfunction()

gconv_find(cli11 HEADER CLI/CLI.hpp)
gconv_find(dlpack HEADER dlpack/dlpack.h)
gconv_find(flatbuffers HEADER flatbuffers/flatbuffers.h)
gconv_find(fmt HEADER fmt/base.h)
gconv_find(json HEADER nlohmann/json.hpp)
gconv_find(openssl HEADER openssl/sha.h LIBRARY libcrypto.a NEEDS Threads::Threads)
gconv_find(xxhash HEADER xxhash.h DEFINES XXH_INLINE_ALL)
gconv_find(zlib HEADER zlib.h LIBRARY libz.a DEFINES ZLIB_CONST)
gconv_find(zstd HEADER zstd.h LIBRARY libzstd.a)
gconv_find(protobuf HEADER google/protobuf/message_lite.h LIBRARY gconv_protobuf
           DEFINES google=gconv_google)
gconv_find(onnx HEADER onnx/onnx_pb.h LIBRARY gconv_onnx NEEDS deps::protobuf
           DEFINES ONNX_ML=1 ONNX_NAMESPACE=gconv_onnx ONNX_USE_LITE_PROTO=1 __ONNX_NO_DOC_STRINGS)

if(GCONV_CUDA)
  gconv_find(cuda HEADER cublasLt.h FOLDER nvidia)
endif()

# The licence texts of all those, which installed copies carry.
find_path(licences_DIR onnx/LICENSE PATH_SUFFIXES share/licences REQUIRED)

if(GCONV_TESTS)
  gconv_find(gtest HEADER gtest/gtest.h LIBRARY gtest)
  gconv_find(gmock HEADER gmock/gmock.h LIBRARY gmock NEEDS deps::gtest)
  gconv_find(gtest_main HEADER gtest/gtest.h LIBRARY gtest_main NEEDS deps::gmock)
endif()
