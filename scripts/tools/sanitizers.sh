# Sourced, after common.sh, by the scripts that build and run under ASan and UBSan.

llvm=$(provision llvm)
export ASAN_SYMBOLIZER_PATH=$llvm/bin/llvm-symbolizer
export UBSAN_OPTIONS=print_stacktrace=1

# build_sanitized [-DOPTION=VALUE...] [TARGET...]
# It uses clang, which has libFuzzer, and compiles instrumented code faster than g++.
build_sanitized() {
  # CMake would forget the other options on meeting a new compiler.
  local cache=$GCONV_BUILD_DIR/CMakeCache.txt
  grep -qsF "$llvm/" "$cache" || rm -f "$cache"
  "$root/scripts/build" -DGCONV_SANITIZE=address,undefined -DGCONV_WERROR=ON \
    -DCMAKE_CXX_COMPILER="$llvm/bin/clang++-22" -DCMAKE_{EXE,SHARED}_LINKER_FLAGS=-fuse-ld=lld "$@"
}
