# A throwaway PostgreSQL server, for any script that sources this file:
#
#     need_postgres
#     check() { trap remove_postgres EXIT; start_postgres; my-server --store "$POSTGRES_URL"; }
#     export -f check; isolated check
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

export POSTGRES_BIN=$CACHE/postgres/env/bin

# Installs the server. Call it before `isolated`.
need_postgres() {
    conda_env postgres postgresql=18.6
}

# start_postgres [PORT]: starts an empty server on loopback and sets POSTGRES_URL.
# It also speaks TLS as `localhost`, under the authority in $POSTGRES_DIR/ca.pem.
start_postgres() {
    local port=${1:-5432}
    POSTGRES_DIR=$(mktemp -d)
    export POSTGRES_DIR POSTGRES_URL=postgres://tieline:throwaway@localhost:$port/postgres
    (
        cd "$POSTGRES_DIR"
        echo throwaway >password
        as_postgres initdb -D data -U tieline --pwfile password -A scram-sha-256 \
            -E UTF8 --no-locale --no-sync >initdb.log || exit
        certify -subj /CN=authority -keyout ca.key -out ca.pem
        certify -subj /CN=localhost -keyout data/server.key -out data/server.crt -CA ca.pem -CAkey ca.key \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false
        printf '%s\n' "port = $port" "listen_addresses = '127.0.0.1'" "unix_socket_directories = ''" \
            "max_connections = 300" "ssl = on" >>data/postgresql.conf
    ) && resume_postgres
}

# Stops the server as a crash would, and keeps its data.
stop_postgres() {
    as_postgres pg_ctl -s -D "$POSTGRES_DIR/data" -m immediate stop
}

# Starts a stopped server, and waits until it answers.
resume_postgres() {
    as_postgres pg_ctl -s -D "$POSTGRES_DIR/data" -l "$POSTGRES_DIR/server.log" -t 120 start ||
        { cat "$POSTGRES_DIR/server.log" >&2 && return 1; }
}

# Stops the server and deletes its data.
remove_postgres() {
    [[ -n ${POSTGRES_DIR:-} ]] || return 0
    stop_postgres 2>/dev/null || true
    rm -rf "$POSTGRES_DIR"
}

# PostgreSQL will not run as root, which is who `isolated` makes every caller.
as_postgres() {
    unshare --map-user=65534 --map-group=65534 "$POSTGRES_BIN/$1" "${@:2}"
}

certify() {
    "$POSTGRES_BIN/openssl" req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "$@" 2>openssl.log ||
        { cat openssl.log >&2 && return 1; }
}

export -f start_postgres stop_postgres resume_postgres remove_postgres as_postgres certify
