"""Gives the clients' inputs to sqlite, lua or resvg in wasmtime, with as little of a host as each needs.

    in_wasmtime.py compile MODULE.wasm COMPILED
    in_wasmtime.py sqlite|lua|resvg COMPILED INPUTS.json
"""

import json
import platform
import re
import struct
import sys
from pathlib import Path

import wasmtime


def make_engine():
    """An engine for the processor that valgrind shows, which lacks the newest extensions."""
    config = wasmtime.Config()
    config.target = f"{platform.machine()}-unknown-linux-gnu"
    if platform.machine() == "x86_64":
        config.cranelift_flag_enable("x86-64-v3")
    return wasmtime.Engine(config)


class Guest:
    """An instance whose imports do nothing and return `default`, except those in `imports`."""

    def __init__(self, compiled, imports, default):
        engine = make_engine()
        module = wasmtime.Module.deserialize(engine, Path(compiled).read_bytes())
        self.store = wasmtime.Store(engine)

        def provide(wanted):
            results = [float(default) if str(kind).startswith("f") else default for kind in wanted.type.results]
            stub = lambda *_: results[0] if results else None
            return wasmtime.Func(self.store, wanted.type, imports.get(wanted.name, stub))

        self.exports = wasmtime.Instance(self.store, module, [provide(item) for item in module.imports]).exports(self.store)
        self.memory = next(item for item in self.exports.values() if isinstance(item, wasmtime.Memory))

    def call(self, name, *arguments):
        return self.exports[name](self.store, *arguments)

    def put(self, data, malloc, *alignment):
        address = self.call(malloc, len(data), *alignment)
        self.memory.write(self.store, data, address)
        return address

    def word(self, address):
        return struct.unpack("<i", self.memory.read(self.store, address, address + 4))[0]


def sqlite(compiled):
    glue = (Path(__file__).parents[3] / "corpus/node_modules/sql.js/dist/sql-wasm.js").read_text(encoding="utf-8")
    minified = dict(re.findall(r"\._(\w+)=\w+\.([\w$]+)", glue))
    guest = Guest(compiled, {}, default=-1)
    constructors = next(name for name, item in guest.exports.items() if isinstance(item, wasmtime.Func))
    guest.call(constructors)
    text = lambda string: guest.put(string.encode() + b"\0", minified["malloc"])
    handle = text("    ")
    assert guest.call(minified["sqlite3_open"], text(":memory:"), handle) == 0

    def execute(sql):
        assert guest.call(minified["sqlite3_exec"], guest.word(handle), text(sql), 0, 0, 0) == 0, sql

    execute("PRAGMA temp_store = memory")
    return execute


class LongJump(Exception):
    """Emscripten's longjmp, by which Lua raises errors and yields."""


def lua(compiled):
    def protected_call(index, *arguments):
        stack = guest.call("stackSave")
        try:
            guest.exports["__indirect_function_table"].get(guest.store, index)(guest.store, *arguments)
        except LongJump:
            guest.call("stackRestore", stack)
            guest.call("setThrew", 1, 0)

    def long_jump():
        raise LongJump

    guest = Guest(compiled, {"invoke_vii": protected_call, "_emscripten_throw_longjmp": long_jump}, default=0)
    guest.call("emscripten_stack_init")
    guest.call("__wasm_call_ctors")
    state = guest.call("luaL_newstate")
    guest.call("luaL_openlibs", state)

    def execute(chunk):
        assert guest.call("luaL_loadstring", state, guest.put(chunk.encode() + b"\0", "malloc")) == 0, chunk
        assert guest.call("lua_pcallk", state, 0, 0, 0, 0, 0) == 0, chunk

    return execute


def resvg(compiled):
    pending = []

    def string_get(result, _handle):
        data = pending.pop()
        guest.memory.write(guest.store, struct.pack("<ii", guest.put(data, "__wbindgen_malloc", 1), len(data)), result)

    guest = Guest(compiled, {"__wbindgen_string_get": string_get}, default=0)
    result = guest.call("__wbindgen_add_to_stack_pointer", -16)

    def fallible(name, *arguments):
        guest.call(name, result, *arguments)
        assert guest.word(result + 8) == 0, name
        return guest.word(result)

    def execute(svg):
        pending.append(svg.encode())
        fallible("renderedimage_asPng", fallible("resvg_render", fallible("resvg_new", 0, 0, 0, 0)))

    return execute


def main(command, source, other):
    if command == "compile":
        Path(other).write_bytes(wasmtime.Module.from_file(make_engine(), source).serialize())
        return
    execute = {"sqlite": sqlite, "lua": lua, "resvg": resvg}[command](source)
    inputs = json.loads(Path(other).read_text(encoding="utf-8"))
    print("ready", flush=True)
    input()
    for text in inputs:
        execute(text)


main(*sys.argv[1:])
