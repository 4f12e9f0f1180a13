# Sourced by web/test and web/bench, after they set $root. Builds the package, the page and the command line.
. "$root/cli/toolchain.sh"
"$root/web/build" >&2
need_node
need_packages corpus

need_chromium
[ -n "${FIREFOX:-}" ] || command -v firefox-esr >/dev/null || command -v firefox >/dev/null || apt_install firefox-esr ||
    fail "Firefox is missing. Install it, or put its path in FIREFOX, and run this again"

if [ -z "${WASMTINT:-}" ]; then
    "$root/cli/run" --version >&2
    WASMTINT="${CARGO_TARGET_DIR:-$root/target}/release/wasmtint"
fi
WASMTINT="$(cd "$(dirname "$WASMTINT")" && pwd)/$(basename "$WASMTINT")"
export WASMTINT
cd "$root/web"
