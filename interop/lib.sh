# Shared by the scripts in interop/ and sourced from them. Peers are installed
# at pinned versions into a cache outside the checkout, and then run with only
# loopback up.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${TIELINE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tieline}
BIN=${CARGO_TARGET_DIR:-$ROOT/target}/debug
RELEASE=${CARGO_TARGET_DIR:-$ROOT/target}/release
mkdir -p "$CACHE"

# once DIR STAMP COMMAND…: runs COMMAND in an empty DIR, unless DIR was already made for STAMP.
once() {
    local dir=$1 stamp=$2
    shift 2
    (
        flock 9
        [[ $(cat "$dir.stamp" 2>/dev/null) == "$stamp" ]] && exit
        rm -rf "$dir" "$dir.stamp" && mkdir -p "$dir" && cd "$dir" && "$@" >&2 &&
            echo "$stamp" >"$dir.stamp"
    ) 9>"$dir.lock"
}

# conda_env NAME PACKAGE…: installs programs from conda-forge into $CACHE/NAME/env/bin.
conda_env() {
    local dir=$CACHE/$1
    shift
    once "$dir" "$*" micromamba create -y -q -p "$dir/env" -c conda-forge "$@"
}

# Puts Node 22 or later on PATH.
need_node() {
    if ! node -e 'process.exit(+(parseInt(process.versions.node) < 22))' 2>/dev/null; then
        conda_env node nodejs=24
        PATH=$CACHE/node/env/bin:$PATH
    fi
}

# npm_env NAME PACKAGE@VERSION…: installs packages into $CACHE/NAME/node_modules.
npm_env() {
    local dir=$CACHE/$1
    shift
    need_node
    once "$dir" "$*" npm install --prefix . --ignore-scripts --no-audit --no-fund --silent "$@"
}

# python_env NAME REQUIREMENT…: makes a virtual environment, $CACHE/NAME/bin/python.
python_env() {
    local dir=$CACHE/$1
    shift
    once "$dir" "$*" bash -c 'python3 -m venv . && bin/pip install -q "$@"' pip "$@"
}

# build BINARY…: builds our programs into $BIN, unless the caller already has.
build() {
    [[ -n ${TIELINE_BUILT:-} ]] ||
        cargo build -q --manifest-path "$ROOT/Cargo.toml" --workspace "${@/#/--bin=}"
}

# isolated COMMAND…: runs a command or an exported function with only loopback up.
isolated() {
    local unshare=(unshare --net)
    ((EUID == 0)) || unshare+=(--map-root-user)
    "${unshare[@]}" bash -c 'set -euo pipefail; ip link set lo up; "$@"' isolated "$@"
}

# await_port PORT: waits up to 30 s for a listener on loopback.
await_port() {
    for _ in {1..300}; do
        (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null && return
        sleep 0.1
    done
    echo "nothing listens on port $1" >&2
    return 1
}

export ROOT CACHE BIN
export -f await_port
