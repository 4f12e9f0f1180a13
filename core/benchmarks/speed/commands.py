"""Times whole wasmtint processes against a process that only validates the same module.

    commands.py BUILD_FOLDER [main|ledger|extremes|FILE.wasm]...
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[3]
BUILT = Path(sys.argv[1])
WASMTINT = BUILT / "wasmtint"
SECONDS_PER_ROW = 3
MODULES = ["png", "sqlite", "shfmt", "dprint", "resvg", "canvaskit", "esbuild", "duckdb"]
OWN_MODULES = {Path(file).stem: Path(file).resolve() for file in sys.argv[2:] if file.endswith(".wasm")}
FURTHER_COPIES = 8
KEY = ["-k", "key"]


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def run(*command) -> Cost:
    start = time.perf_counter()
    # `time` reports the child's own peak memory, which a fork of this larger process would hide.
    process = subprocess.Popen(["time", "-f", "%M", "-o", "memory", *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{command}: {errors.decode()}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, int(Path("memory").read_text().split()[-1]) / 1000)


def best(*commands) -> list[Cost]:
    """The least of each measure for each command, less the cost of `time`. They take turns, so that a busy moment hits all alike."""
    rounds, deadline = [], time.monotonic() + SECONDS_PER_ROW
    while len(rounds) < 3 or time.monotonic() < deadline:
        rounds.append([run(*command) for command in [["true"], *commands]])
    nothing, *costs = [Cost(*map(min, zip(*costs))) for costs in zip(*rounds)]
    # Half of `true` is `time`, and half is the start of a process, which each command must pay.
    return [Cost(cost.cpu - nothing.cpu / 2, cost.wall - nothing.wall / 2, cost.megabytes) for cost in costs]


def corpus() -> dict[str, Path]:
    rows = [line.split("\t") for line in (ROOT / "corpus/modules.tsv").read_text().splitlines()[2:]]
    return {name: ROOT / "corpus/node_modules" / package / file for name, package, file, *_ in rows}


def row(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*headings) -> None:
    print()
    row(*headings)
    print("|---|" + "--:|" * (len(headings) - 1))


def validate(module):
    return [BUILT / "validate", module]


def embed(module, *options):
    return [WASMTINT, "embed", module, *KEY, "-m", "customer", "-o", "marked.wasm", *options]


def verify(module, *options):
    return [WASMTINT, "verify", module, *KEY, "-m", "customer", *options]


def extract(module):
    return [WASMTINT, "extract", module, *KEY]


def main() -> None:
    """Both tables come from the same rounds."""
    Path("one").write_text("customer\n")
    Path("many").write_text("customer\n" + "".join(f"user-{number}\n" for number in range(FURTHER_COPIES)))
    marking, reading = [], []
    for name, module in (OWN_MODULES or {name: corpus()[name] for name in MODULES}).items():
        stamp = lambda recipients: ["sh", "-c", f'rm -rf copies ledger; exec "$0" stamp "$1" -k key --recipients {recipients} --out-dir copies --ledger ledger', WASMTINT, module]
        copy, receipt = "copies/customer.wasm", ["--receipt", "ledger", "-K", "key.pub"]
        floor, message, many, one, *costs = best(
            validate(module), embed(module), stamp("many"), stamp("one"),
            [WASMTINT, "inspect", module],
            [WASMTINT, "profile", "instrument", module, "-o", "counting.wasm"],
            [WASMTINT, "verify", copy, *receipt],
            [WASMTINT, "verify", module, *receipt],
            extract("marked.wasm"),
            [WASMTINT, "trace", copy, "--ledger", "ledger", "-K", "key.pub"],
            [WASMTINT, "verify", copy, *receipt, "--original", module],
            [WASMTINT, "verify", copy, *receipt, "--report", "report.html"],
            [WASMTINT, "compare", module, copy],
        )
        ratios = lambda *seconds: [f"{cpu / floor.cpu:.1f}" for cpu in seconds]
        inspect, instrument, *readers = costs
        further = (many.cpu - one.cpu) / FURTHER_COPIES
        size = [f"{module.stat().st_size / 1e6:.2f}", f"{floor.cpu * 1000:.1f}"]
        memory = f"{message.megabytes:.0f}, {instrument.megabytes:.0f}"
        marking.append([name, *size, *ratios(message.cpu, one.cpu, further, inspect.cpu, instrument.cpu), memory])
        reading.append([name, *ratios(*(cost.cpu for cost in readers)), f"{readers[0].megabytes:.0f}"])
    table("Module", "MB", "Validation, ms", "embed -m", "stamp, one copy", "each further copy", "inspect", "profile instrument", "MB for embed, instrument")
    for cells in marking:
        row(*cells)
    table("Module", "verify", "not found", "extract", "trace", "verify --original", "verify --report", "compare", "MB for verify")
    for cells in reading:
        row(*cells)


def extremes() -> None:
    table("Module", "MB", "embed", "verify", "Memory, MB")
    os.mkdir("extremes")
    subprocess.run([BUILT / "benchmark", "extreme-modules", "extremes"], check=True)
    usual = corpus()["resvg"], corpus()["canvaskit"], corpus()["esbuild"]
    per_byte = [0.0, 0.0]
    for module in usual:
        for which, cost in enumerate(best(embed(module), verify("marked.wasm"))):
            per_byte[which] += cost.cpu / module.stat().st_size / len(usual)
    for module in sorted(Path("extremes").iterdir()):
        size, costs = module.stat().st_size, best(embed(module), verify("marked.wasm"))
        ratios = [f"{cost.cpu / size / usual_cost:.1f}" for cost, usual_cost in zip(costs, per_byte)]
        row(module.stem, f"{size / 1e6:.0f}", *ratios, ", ".join(f"{cost.megabytes:.0f}" for cost in costs))
    shutil.rmtree("extremes")


def ledger() -> None:
    table("Receipts", "trace, wall ms", "CPU ms", "Memory, MB")
    run(*embed(corpus()["sqlite"]))
    for count in [1, 100_000]:
        with open("ledger", "wb") as file:
            subprocess.run([BUILT / "benchmark", "large-ledger", "key", str(count)], stdout=file, check=True)
        [cost] = best([WASMTINT, "trace", "marked.wasm", "--ledger", "ledger", "-K", "key.pub"])
        row(count, f"{cost.wall * 1000:.0f}", f"{cost.cpu * 1000:.0f}", f"{cost.megabytes:.0f}")


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    run(WASMTINT, "keygen", "-o", "key")
    for part in [main, ledger, extremes]:
        if part.__name__ in (sys.argv[2:] or ["main", "ledger"]) or (part is main and OWN_MODULES):
            part()
