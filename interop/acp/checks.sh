# Shared by the scripts in this folder.

# expect WHAT OUTPUT TEXT…: fails unless OUTPUT holds each TEXT.
expect() {
    local what=$1 output=$2 text
    for text in "${@:3}"; do
        [[ $output == *"$text"* ]] || {
            printf 'FAILED %s: expected\n%s\nin\n%s\n' "$what" "$text" "$output" >&2
            exit 1
        }
    done
    echo "ok $what"
}

# Moves to an empty folder, with an empty home beside it. On exit both go, as do background jobs.
enter_scratch() {
    SCRATCH=$(mktemp -d)
    trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$SCRATCH"' EXIT
    export HOME=$SCRATCH/home
    mkdir "$HOME" "$SCRATCH/work" && cd "$SCRATCH/work"
}

export -f expect enter_scratch
