# Installs language servers at pinned versions. Sourced by the scripts beside it.
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
export PYTHONDONTWRITEBYTECODE=1

# use SERVER: installs a server and puts it on PATH.
use() {
    case $1 in
    pyright) use_npm lsp-pyright pyright@1.1.414 ;;
    tsc) use_npm lsp-typescript typescript@7.1.2 ;;
    typescript-language-server) use_npm lsp-tsserver typescript-language-server@5.3.0 typescript@6.0.3 ;;
    ty) python_env lsp-ty ty==1.5.0 && PATH=$CACHE/lsp-ty/bin:$PATH ;;
    clangd) conda_env lsp-clangd clang-tools=22.1.0 && PATH=$CACHE/lsp-clangd/env/bin:$PATH ;;
    gopls) conda_env lsp-gopls gopls=0.20.0 go-nocgo=1.26.3 && PATH=$CACHE/lsp-gopls/env/bin:$PATH ;;
    rust-analyzer) use_rust_analyzer ;;
    *) echo "unknown server: $1" >&2 && return 1 ;;
    esac
}

use_npm() {
    npm_env "$@"
    PATH=$CACHE/$1/node_modules/.bin:$PATH
}

# Debian's packages are unpacked, not installed, so they cannot replace the machine's toolchain.
use_rust_analyzer() {
    local version=1.85.0+dfsg3-1~deb12u3 usr=$CACHE/lsp-rust-analyzer/usr
    once "$CACHE/lsp-rust-analyzer" "$version" unpack_debs \
        {rust-web-analyzer,rust-web-src,libstd-rust-web-1.85}="$version" libllvm19
    PATH=$usr/bin:$PATH
    export LD_LIBRARY_PATH=$usr/lib/$(uname -m)-linux-gnu RUST_SRC_PATH=$usr/src/rustc-1.85.0/library
}

unpack_debs() {
    apt-get download -qq "$@" || { apt-get update -qq && apt-get download -qq "$@"; } || return
    for package in *.deb; do dpkg -x "$package" . && rm "$package" || return; done
}
