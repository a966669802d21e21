# Shared by the scripts in this folder. With REPORTS set to a folder, the reports are kept there.

# Moves to an empty folder with an empty home. On exit it goes, as do the servers.
enter_scratch() {
    SCRATCH=$(mktemp -d) SERVERS=() FAILED=0
    trap 'kill "${SERVERS[@]}" 2>/dev/null || true; wait; rm -rf "$SCRATCH"' EXIT
    unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
    export HOME=$SCRATCH
    cd "$SCRATCH"
}

# serve PORT COMMAND…
serve() {
    "${@:2}" >"$1.log" 2>&1 &
    SERVERS+=($!)
    await_port "$1" || { cat "$1.log" >&2 && return 1; }
}

# survey NAME ARGUMENT…: runs `tieline check`. The MUSTs that fail have to be those that
# expected.txt lists for NAME, and a NAME that starts with `tieline` may not get a warning.
survey() {
    local name=$1 report=${REPORTS:-$SCRATCH}/$1.json
    "$BIN/tieline" check "$2" --format json --output "$report" --timeout 20 "${@:3}" 2>"$name.log" || true
    python3 "$ROOT/interop/conformance/gate.py" "$name" "$report" || { cat "$name.log" && FAILED=1; }
}

export -f enter_scratch serve survey
