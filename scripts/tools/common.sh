# Sourced by every script: strict mode, --help, the checkout's root, and shared steps.
set -euo pipefail

# usage: prints the comment at the head of the script.
usage() { sed -n '2,/^[^#]/s/^# //p' "$0"; }
if [[ ${1:-} == --help ]]; then usage && exit; fi

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export GCONV_BUILD_CACHE=${GCONV_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gconv-build}
export GCONV_BUILD_DIR=${GCONV_BUILD_DIR:-$root/build}
export ORT_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_TELEMETRY=1

# provision COMPONENT: installs one of those in provision.py if need be, and prints its folder.
provision() { python3 "$root/scripts/tools/provision.py" "$1"; }

# build_with_python [-DOPTION=VALUE...] [TARGET...]
# Builds for the tests' own Python, and leaves its path in $python.
build_with_python() {
  python=$(provision python)/bin/python
  "$root/scripts/build" -DGCONV_PYTHON=ON -DPython_EXECUTABLE="$python" "$@"
}

# run_unit_tests [CTEST_OPTION...]
run_unit_tests() {
  ctest --test-dir "$GCONV_BUILD_DIR" --parallel "$(nproc)" --output-on-failure --progress \
    --no-tests=error "$@"
}
