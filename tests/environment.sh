# Sourced by the test scripts, after they set $root. Installs whatever is missing, and goes to the top of the checkout.
. "$root/cli/toolchain.sh"
cd "$root"

WASMTIME_VERSION=51.0.0

need_wasmtime() {
    .tools/venv/bin/python -m pip show wasmtime 2>/dev/null | grep -qx "Version: $WASMTIME_VERSION" && return
    python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ||
        fail "the tests run wasmtime from Python. Install Python 3.9 or later, with venv, and run this again"
    python3 -m venv --clear .tools/venv
    .tools/venv/bin/python -m pip install --quiet --disable-pip-version-check "wasmtime==$WASMTIME_VERSION"
}

# Installs the Debian package $2 if the program $1 is missing.
need_program() {
    command -v "$1" >/dev/null || apt_install "$2" || fail "$1 is missing. Install it and run this again"
}

# Builds with the features of the whole workspace, so that the tests can reuse every crate.
build_wasmtint() {
    cargo build --release --locked --workspace --bins --tests
    export WASMTINT="${CARGO_TARGET_DIR:-$root/target}/release/wasmtint"
}

need_wasm_target
need_wasm_target wasm32-wasip1
need_node
need_packages corpus
need_packages tests
need_wasmtime
need_program gzip gzip
need_program openssl openssl
need_program ssh-keygen openssh-client
