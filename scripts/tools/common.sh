# Sourced by every script: strict mode, the checkout's root, and the provisioned tools.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
export GCONV_BUILD_CACHE=${GCONV_BUILD_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gconv-build}
export GCONV_BUILD_DIR=${GCONV_BUILD_DIR:-$root/build}

# provision COMPONENT: installs one of those in provision.py if it is missing, and prints its folder.
provision() { python3 "$root/scripts/tools/provision.py" "$1"; }
