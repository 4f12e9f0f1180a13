"""Runs the scripts of a JSON file in wasmtime, and prints the outcome of each step. See tests/tests/behaviour/script.rs.

The wheel's classes pass neither vectors, GC references nor the bits of a NaN, so calls go through its C bindings.
"""

import ctypes
import hashlib
import json
import re
import sys
from ctypes import byref

import wasmtime
from wasmtime import _extern, _func
from wasmtime import _ffi as ffi

KINDS = ["i32", "i64", "f32", "f64", "v128", "func", "extern", "any", "exn"]
WIDTHS = {"i32": 4, "i64": 8, "f32": 4, "f64": 8, "v128": 16}
NO_FINALISER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)()
FEATURES = ["gc", "function_references", "exceptions", "threads", "wide_arithmetic", "custom_page_sizes"]


def parse_value(context, text):
    kind, content = text.split(":")
    value = ffi.wasmtime_val_t(kind=KINDS.index(kind))
    if kind in WIDTHS:
        ctypes.memmove(byref(value.of), int(content, 16).to_bytes(16, "little"), WIDTHS[kind])
    elif content != "null":
        ffi.wasmtime_externref_new(context, int(content) + 1, NO_FINALISER, byref(value.of.externref))
        if kind == "any":
            raw = ffi.wasmtime_externref_to_raw(context, byref(value.of.externref))
            ffi.wasmtime_anyref_from_raw(context, raw, byref(value.of.anyref))
    return value


def show_value(context, value):
    kind = KINDS[value.kind]
    if kind in WIDTHS:
        return f"{kind}:{int.from_bytes(bytes(value.of)[:WIDTHS[kind]], 'little'):x}"
    if value.of.anyref.store_id == 0:
        return f"{kind}:null"
    host_data = kind == "extern" and ffi.wasmtime_externref_data(context, byref(value.of.externref))
    return f"extern:{host_data - 1}" if host_data else f"{kind}:object"


class Session:
    """The store in which one script runs."""

    def __init__(self, engine):
        self.engine = engine
        self.store = wasmtime.Store(engine)
        self.store.set_limits(memory_size=1 << 28, table_elements=1 << 20)
        self.context = self.store._context()
        self.linker = wasmtime.Linker(engine)
        self.linker.allow_shadowing = True
        self.modules = {}
        self.instances = {}

    def export(self, instance, name):
        if instance not in self.instances:
            raise wasmtime.WasmtimeError("no instance")
        item, name = ffi.wasmtime_extern_t(), name.encode()
        handle, buffer = byref(self.instances[instance]._instance), ctypes.create_string_buffer(name)
        assert ffi.wasmtime_instance_export_get(self.context, handle, buffer, len(name), byref(item))
        return item

    def instantiate(self, instance, file):
        if file not in self.modules:
            self.modules[file] = wasmtime.Module.from_file(self.engine, file)
        self.instances[instance] = self.linker.instantiate(self.store, self.modules[file])
        return []

    def register(self, instance, name):
        self.linker.define_instance(self.store, name, self.instances[instance])
        return []

    def invoke(self, instance, name, arguments, results):
        function = self.export(instance, name).of.func
        given = (ffi.wasmtime_val_t * len(arguments))(*(parse_value(self.context, text) for text in arguments))
        returned = (ffi.wasmtime_val_t * len(results))()
        with _func.enter_wasm(self.store) as trap:
            error = ffi.wasmtime_func_call(self.context, byref(function), given, len(given), returned, len(returned), trap)
            if error:
                raise wasmtime.WasmtimeError._from_ptr(error)
        return [show_value(self.context, value) for value in returned]

    def read(self, instance, name):
        item = self.export(instance, name)
        if item.kind == ffi.WASMTIME_EXTERN_GLOBAL.value:
            value = ffi.wasmtime_val_t()
            ffi.wasmtime_global_get(self.context, byref(item.of.global_), byref(value))
            return [show_value(self.context, value)]
        memory = _extern.wrap_extern(item)
        owner = [] if isinstance(memory, wasmtime.SharedMemory) else [self.store]
        content = ctypes.string_at(memory.data_ptr(*owner), memory.data_len(*owner))
        return [f"memory:{hashlib.sha1(content).hexdigest()}"]

    def outcome(self, action, **operands):
        try:
            return {"Ok": getattr(self, action)(**operands)}
        except (wasmtime.Trap, wasmtime.WasmtimeError) as failure:
            ffi.wasmtime_context_take_exception(self.context, byref(ffi.wasmtime_exnref_t()))
            # Before the cause come a backtrace and the faulting address, which differ when two loads change places.
            cause = str(failure).strip("\0\n ").splitlines()[-1].lstrip(" 0123456789:")
            return {"Err": re.sub(r"\(engine \d+\)", "(a type)", cause)}


def main():
    config = wasmtime.Config()
    for feature in FEATURES:
        setattr(config, f"wasm_{feature}", True)
    config.shared_memory = True
    config.cranelift_opt_level = "none"
    engine = wasmtime.Engine(config)
    with open(sys.argv[1], encoding="utf-8") as file:
        scripts = json.load(file)
    for steps in scripts:
        session = Session(engine)
        print(json.dumps([session.outcome(**step) for step in steps]))


main()
