"""Prints the cost of searching, of refusing bombs and of stamping packages, as Markdown. Times are CPU seconds."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
CORPUS = ROOT / "corpus/node_modules"
WASMTINT = os.environ["WASMTINT"]
COPIES = 4


def cost(*command, status=0, cap=None):
    """The CPU seconds and the peak memory, in MB, of a command."""
    limit = cap and (lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)))
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, preexec_fn=limit)
    _, ended, usage = os.wait4(child.pid, 0)
    assert status is None or os.waitstatus_to_exitcode(ended) == status, command
    assert not os.WIFSIGNALED(ended), command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1000


def trace(*paths, **options):
    return cost(WASMTINT, "trace", *paths, "--ledger", "ledger", "-K", "key.pub", **options)


def table(header, rows):
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    print("".join(f"| {' | '.join(map(str, row))} |\n" for row in rows))


def searching():
    files = [path for path in CORPUS.rglob("*") if path.is_file()]
    modules = [path for path in files if path.suffix == ".wasm"]
    rest = [path for path in files if path.suffix != ".wasm"]
    start = time.process_time()
    for path in rest:
        zipfile.ZipFile(path).testzip() if path.suffix == ".zip" else path.read_bytes()
    reading = time.process_time() - start
    floor = trace(*modules, status=None)[0] + reading
    cost("tar", "cf", "corpus.tar", "-C", CORPUS, ".")
    megabytes = lambda paths: sum(path.stat().st_size for path in paths) // 10**6
    rows = [(f"Its modules ({megabytes(modules)} MB), and reading the rest ({megabytes(rest)} MB)", f"{floor:.2f}", "1")]
    for name, path in [("The folder", CORPUS), ("The folder as one tar archive", "corpus.tar")]:
        seconds = trace(path, status=None)[0]
        rows.append((name, f"{seconds:.2f}", f"{seconds / floor:.1f}"))
    table(["Tracing the corpus's `node_modules`", "Seconds", "Ratio"], rows)


def bombs():
    cost(sys.executable, "-B", ROOT / "tests/leaks/bombs.py", "marked.wasm")
    costs = [trace(path, status=2, cap=10**9) for path in Path("bombs").iterdir()]
    seconds, memory = (max(column) for column in zip(*costs))
    table(["Bombs, under a cap of 1 GB", "Most seconds", "Most MB"], [(f"{len(costs)} kinds", f"{seconds:.2f}", memory)])


def stamping():
    Path("list").write_text("".join(f"customer-{number}\n" for number in range(COPIES)))

    def stamp(release):
        shutil.rmtree("out", ignore_errors=True)
        return cost(WASMTINT, "stamp", release, "-k", "key", "--recipients", "list", "--out-dir", "out", "--ledger", "stamped")[0]

    rows = []
    for name in ["@jsquash/webp", "@resvg/resvg-wasm"]:
        modules = list((CORPUS / name).rglob("*.wasm"))
        parts = sum(stamp(module) + COPIES * cost("gzip", "-c", module)[0] for module in modules)
        Path("stamped").unlink()
        cost("tar", "czf", "package.tgz", "-C", CORPUS / name, ".")
        whole = stamp("package.tgz")
        rows.append((name, f"{parts:.2f}", f"{whole:.2f}", f"{whole / parts:.2f}"))
    table([f"Stamping {COPIES} copies", "Its modules, and `gzip` on each copy", "The tarball", "Ratio"], rows)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    cost(WASMTINT, "keygen", "-o", "key")
    cost(WASMTINT, "embed", ROOT / "cli/assets/sample.wasm", "-k", "key", "--to", "acme", "-o", "marked.wasm", "--ledger", "ledger")
    searching()
    bombs()
    stamping()
