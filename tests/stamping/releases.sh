#!/bin/sh
# releases.sh [MODULE [RELEASES [RECIPIENTS]]], with wasmtint and Binaryen on PATH.
# Stamps releases that differ in one function, optimises five copies of each, and fails unless each names only its
# own recipient and release.
set -eu
module=$(realpath "${1:-corpus/node_modules/source-map/lib/mappings.wasm}") releases=${2:-20} recipients=${3:-1000}
features="--enable-bulk-memory --enable-sign-ext --enable-nontrapping-float-to-int --enable-reference-types --enable-multivalue"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
wasmtint keygen -o key >/dev/null
seq -f 'customer-%g' "$recipients" >list
mkdir leaks
for release in $(seq "$releases"); do
    echo "(module (func (export \"version\") (result i32) (i32.const $release)))" >version.wat
    wasm-merge $features "$module" app version.wat version -o app.wasm
    wasmtint stamp app.wasm -k key --recipients list --release "$release" --out-dir copies --ledger ledger >/dev/null
    for leak in 1 2 3 4 5; do
        recipient=customer-$(((release * 131 + leak * 197) % recipients + 1))
        wasm-opt -O3 $features "copies/$recipient.wasm" -o "leaks/$recipient@$release"
    done
    rm -r copies
done
wasmtint trace leaks --ledger ledger -K key.pub --json | node -e '
const lines = require("fs").readFileSync(0, "utf8").trim().split("\n").map((line) => JSON.parse(line));
const names = ({ matches }) => matches.map(({ message, release }) => `leaks/${message}@${release}`);
const right = lines.filter((line) => names(line).includes(line.path)).length;
const wrong = lines.flatMap((line) => names(line).filter((name) => name != line.path)).length;
const weakest = Math.min(...lines.flatMap(({ matches }) => matches.map((match) => match.evidence_bits)));
console.log(`${right} of ${lines.length} named, ${wrong} wrong names, at least ${weakest} bits`);
process.exit(Number(right < lines.length || wrong > 0));'
