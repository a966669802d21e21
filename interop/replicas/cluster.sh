# Shared by the scripts in this folder: PostgreSQL, and nginx in front of the replicas' ports.
source "$(dirname "${BASH_SOURCE[0]}")/../postgres/server.sh"

export HERE=$ROOT/interop/replicas MCP_URL=http://127.0.0.1:8100/mcp A2A_URL=http://127.0.0.1:8200

need_node
need_postgres
conda_env nginx nginx=1.31.1

# Starts both in a folder of their own. On exit they stop, as do the other background jobs.
start_cluster() {
    SCRATCH=$(mktemp -d)
    export SCRATCH
    trap 'kill -KILL $(jobs -p) 2>/dev/null || true; wait 2>/dev/null; remove_postgres; rm -rf "$SCRATCH"' EXIT
    start_postgres
    "$CACHE/nginx/env/sbin/nginx" -p "$SCRATCH" -c "$HERE/nginx.conf" -e error.log &
    await_port 8100
}

sql() {
    "$POSTGRES_BIN/psql" "$POSTGRES_URL" -XqAt -v ON_ERROR_STOP=1 -c "$1"
}

export -f start_cluster sql
