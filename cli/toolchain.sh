# Sourced by scripts that need Rust or Node, after they set $root to the top of the checkout.

fail() {
    echo "error: $*" >&2
    exit 2
}

# Installs system packages with apt, where that needs no password.
apt_install() {
    command -v apt-get >/dev/null || return 1
    as_root="sudo -n"
    [ "$(id -u)" != 0 ] || as_root=
    $as_root apt-get update -qq >&2 && $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$@" >&2
}

download() {
    command -v curl >/dev/null || apt_install curl ca-certificates || fail "curl is missing. Install it and run this again"
    curl --proto '=https' --fail --silent --show-error --location --output "$2" "$1"
}

# Whether the version $1 is at least $2.
version_reaches() {
    [ "$(printf '%s\n%s\n' "$1" "$2" | sort -t. -k1,1n -k2,2n | head -n 1)" = "$2" ]
}

rust_is_recent() {
    version_reaches "$(rustc --version 2>/dev/null | cut -d' ' -f2)" \
        "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml")"
}

# Switches to a Rust of the checkout's own, in .tools/, so that the user's set-up stays as it is.
use_own_rust() {
    export RUSTUP_HOME="$root/.tools/rustup" CARGO_HOME="$root/.tools/cargo"
    PATH="$CARGO_HOME/bin:$PATH"
    [ -x "$CARGO_HOME/bin/rustc" ] && rust_is_recent && return
    echo "Installing Rust into $root/.tools" >&2
    mkdir -p "$root/.tools"
    download https://sh.rustup.rs "$root/.tools/rustup-init.sh"
    RUSTUP_INIT_SKIP_PATH_CHECK=yes sh "$root/.tools/rustup-init.sh" -y --no-modify-path --profile minimal >&2
}

need_rust() {
    command -v cc >/dev/null || apt_install build-essential ||
        fail "Rust needs a C linker. Install gcc (on macOS: xcode-select --install) and run this again"
    PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
    rust_is_recent || use_own_rust
}

has_wasm_target() {
    [ -d "$(rustc --print target-libdir --target "$1")" ]
}

# Adds the Rust target $1, which by default is the browser's.
need_wasm_target() {
    set -- "${1:-wasm32-unknown-unknown}"
    need_rust
    has_wasm_target "$1" && return
    command -v rustup >/dev/null || use_own_rust
    has_wasm_target "$1" || rustup target add "$1" >&2
}

NODE_VERSION=26.15.1

node_is_recent() {
    command -v npm >/dev/null && version_reaches "$(node --version 2>/dev/null | tr -d v)" 26.0
}

need_node() {
    node_is_recent && return
    PATH="$root/.tools/node/bin:$PATH"
    hash -r
    node_is_recent && return
    echo "Installing Node into $root/.tools" >&2
    platform="$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')"
    mkdir -p "$root/.tools/node"
    download "https://nodejs.org/dist/v$NODE_VERSION/node-v$NODE_VERSION-$platform.tar.gz" "$root/.tools/node.tar.gz"
    tar -xzf "$root/.tools/node.tar.gz" -C "$root/.tools/node" --strip-components 1
    rm "$root/.tools/node.tar.gz"
    hash -r
}

# Installs the locked npm packages of a folder of the checkout, unless they are there already.
need_packages() {
    cmp -s "$root/$1/package-lock.json" "$root/$1/node_modules/.installed" && return
    (cd "$root/$1" && npm ci --ignore-scripts --no-audit --no-fund >&2 && cp package-lock.json node_modules/.installed)
}

need_chromium() {
    [ -n "${CHROMIUM:-}" ] || command -v chromium >/dev/null || command -v google-chrome >/dev/null || apt_install chromium ||
        fail "Chromium is missing. Install it, or put the path of Chrome in CHROMIUM, and run this again"
}
