# Settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
# A small file spends most of its compile on the standard library's headers and templates, so the
# files of one folder are compiled together. Files with options of their own stay apart.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# Hot loops ask for -O3 file by file; everywhere else it only lengthens the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -ffunction-sections
                    # Designated initializers leave fields out on purpose.
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 raises these falsely inside std::string and std::variant.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  # It takes the sources of a unity build for headers.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(GCONV_WERROR)
  add_compile_options(-Werror)
endif()
# An RPATH, unlike a RUNPATH, also serves dlopen calls made from other libraries.
add_link_options(-Wl,--gc-sections -Wl,--as-needed -Wl,--disable-new-dtags)
