# Sourced by the other scripts: installs what is missing, and activates .venv.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

debian_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "Not Debian or Ubuntu: make sure that you have the like of $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}

# Builds stepscope, or only what changed, and installs it into .venv.
install_stepscope() {
  echo "Building stepscope" >&2
  pip install -q --no-build-isolation --no-deps -Cbuild-dir=build/dev "$@" .
}

debian_packages g++ git cmake ninja-build libfmt-dev libcli11-dev libsimdjson-dev zlib1g-dev \
  libprotozero-dev libjs-chart.js ccache python3-dev python3-venv
[[ -x .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
source .venv/bin/activate
echo "Installing torch and the build tools, unless they are there" >&2
pip install -q 'pip>=23.1' torch numpy 'scikit-build-core>=1.0' 'nanobind>=3.0,<4'
