"""cases.py make MODULE: writes packages around the module into `good`, and ones to be refused into `refused`.
cases.py check MODULE FOLDER: checks, with readers of its own, that FOLDER has copies of `good` with this module."""

import base64
import gzip
import hashlib
import io
import json
import random
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "leaks"))
from packing import asar, b64, brotli, encrypted, escaped, gz, pieces, raw_string, save, tar, zipped, zstd

module = Path(sys.argv[2]).read_bytes()
digits = b64(module)
noise = random.Random(1).randbytes(100_000)
integrity = lambda data, name="sha384": f"{name}-{b64(hashlib.new(name, data).digest())}"
leb = lambda value: bytes([value & 127 | 128]) + leb(value >> 7) if value > 127 else bytes([value])
LONG = "long/" * 30
HASHES = {name: integrity(module, name) for name in ["sha256", "sha384", "sha512"]}

# Each is an expression that gives the module, with a character for each byte.
SCRIPTS = {
    "base64.js": f'atob("{digits}")',
    "url.js": f'Buffer.from("{base64.urlsafe_b64encode(module).decode().rstrip("=")}", "base64url").toString("latin1")',
    "joined.js": "atob(" + " +\n".join(f'"{piece}"' for piece in pieces(digits, 76)) + ")",
    "continued.js": 'atob("' + "\\\n".join(pieces(digits, 80)) + '")',
    "dotnet.js": 'atob("' + digits.replace("+", "\\u002B").replace("/", "\\/") + '")',
    "gzip.js": f'zlib.gunzipSync(Buffer.from("{b64(gz(module))}", "base64")).toString("latin1")',
    "worker.js": f"""eval(atob("{b64(f'atob("{digits}")')}"))""",
    "raw.js": raw_string(module),
    "escaped.js": escaped(module),
    "template.js": "`" + escaped(module)[1:-1].replace("`", "\\`").replace("$", "\\$") + "`",
    "json.js": f"JSON.parse({json.dumps(json.dumps(module.decode('latin1')))})",
    "eval.js": f"eval({json.dumps(raw_string(module))})",
}


def site(packed, loader):
    """A site's files, given the two that can be written in more than one way."""
    script = f'load("{digits}")'.encode()
    assert json.loads(loader) == HASHES
    page = f"""<meta content="script-src '{integrity(script, "sha256")}'"><script>{script.decode()}</script>
        <script src="app.js" integrity="{integrity(script)} {integrity(script, "sha512")}"></script>
        <script type="importmap">{{"integrity": {{"./blazor.boot.json": "{integrity(loader)}"}}}}</script>
        <link href="app.wasm.gz" integrity="{integrity(packed)}"><img integrity="{integrity(noise)}">""".encode()
    wheel = base64.urlsafe_b64encode(hashlib.sha256(module).digest()).rstrip(b"=")
    return {
        "package/package.json": b'{"version": "1.2.3"}',
        "package/app.wasm": module,
        "package/picture": noise,
        "package/app.js": script,
        "package/blazor.boot.json": loader,
        "package/index.html": page,
        "package/SHA256SUMS": hashlib.sha256(page).hexdigest().encode() + b"  index.html\n",
        "package/RECORD": b"app.wasm,sha256=" + wheel + b",\n",
        "package/node_modules/a/package.json": b'{"version": "9"}',
    }


def make():
    packed = gz(module)
    files = site(packed, json.dumps(HASHES).replace("+", "\\u002B").encode())
    files[f"package/{LONG}app.wasm.gz"] = packed
    files["package/app.wasm.br"] = brotli(module)
    files["package/index.html.gz"] = gz(files["package/index.html"])
    members = {name: {"data": data, "mode": 0o751, "pax_headers": {"size": str(len(data))}} for name, data in files.items()}
    members["package/link"] = {"type": tarfile.SYMTYPE, "linkname": "../package/app.wasm"}
    save("good", SCRIPTS)
    save(
        "good",
        {
            "sdk.tgz": gz(tar(members)),
            "sdk.tar": tar(files, tarfile.GNU_FORMAT),
            "sdk.zip": zipped(files),
            "stored.zip": zipped(files, zipfile.ZIP_STORED),
            "streamed.zip": zipped(files, streamed=True, zip64=True),
            "nested.zip": zipped({"sdk.tgz": gz(tar(files))}),
        },
    )

    beside = lambda members: gz(tar({"app.wasm": module, **members}))
    link = lambda target, kind=tarfile.SYMTYPE: {"type": kind, "linkname": target}
    save(
        "refused",
        {
            "written-numbers": beside({"a.js": str(list(module))}),
            "written-zstd": beside({"a.zst": zstd(module)}),
            "written-zlib": beside({"a.js": b64(zlib.compress(module))}),
            "written-executable": beside({"a.exe": b"\x7fELF\0" + module + b"\xff"}),
            "written-asar": beside({"a.asar": asar({"a": {"size": len(module), "offset": "0"}}, module)}),
            "written-module": beside({"a.wasm": module[:8] + b"\0" + leb(len(module) + 2) + b"\1a" + module}),
            "written-hash": beside({"a.html.zst": zstd(integrity(module).encode())}),
            "length-gzip": f'inflate("{b64(packed)}", new Uint8Array({len(packed)}))',
            "signed-jar": zipped({"app.wasm": module, "META-INF/A.RSA": "a"}),
            "signed-nupkg": beside({"a.nupkg": zipped({"app.wasm": module, ".signature.p7s": "a"})}),
            "signed-crx": b"Cr24\3\0\0\0\4\0\0\0sign" + zipped({"app.wasm": module}),
            "outside-parent": beside({"a/../../b": "a"}),
            "outside-absolute": beside({"/etc/a": "a"}),
            "outside-windows": zipped({"app.wasm": module, "..\\a": "a"}),
            "outside-link": beside({"a/b": link("../../c")}),
            "outside-links": beside({"a": link("."), "b": link("a/..")}),
            "outside-hard-link": beside({"a": link("../b", tarfile.LNKTYPE)}),
            "outside-zip-link": zipped({"app.wasm": module, "link": "/etc"}),
            "hide-encrypted": encrypted(zipped({"secret": "a", "app.wasm": module})),
            "hide-unlisted": beside({"a.zip": zipped({"app.wasm": module}) + zipped({"readme": "hello"})}),
            "hide-damaged": beside({"a.gz": packed[:999]}),
            "found-nothing": gz(tar({"a.js": "a"})),
        },
    )


def unpack(archive):
    """The files in order, and all else that the archive says about its members."""
    if archive.startswith(b"PK"):
        reader = zipfile.ZipFile(io.BytesIO(archive))
        headers = [(it.filename, it.external_attr, it.date_time, it.compress_type) for it in reader.infolist()]
        files = {name: reader.read(name) for name in reader.namelist()}
        return unpack(files["sdk.tgz"]) if "sdk.tgz" in files else (files, headers + [reader.comment])
    reader = tarfile.open(fileobj=io.BytesIO(gzip.decompress(archive) if archive[0] == 0x1F else archive))
    headers = [(it.name, it.mode, it.mtime, it.linkname) for it in reader]
    return {it.name: reader.extractfile(it).read() for it in reader if it.isfile()}, headers


def check(folder):
    run = "for (const a of process.argv.slice(1)) console.log(btoa(eval(fs.readFileSync(a, 'utf8'))))"
    lines = subprocess.run(["node", "-e", run, *SCRIPTS], cwd=folder, capture_output=True, text=True)
    assert [name for name, line in zip(SCRIPTS, lines.stdout.split()) if line == digits] == list(SCRIPTS), lines.stderr[-300:]
    for original in Path("good").iterdir():
        if original.suffix != ".js":
            files, headers = unpack(Path(folder, original.name).read_bytes())
            assert headers == unpack(original.read_bytes())[1], original
            packed = files.pop(f"package/{LONG}app.wasm.gz")
            assert gzip.decompress(packed) == module, original
            assert brotli(files.pop("package/app.wasm.br"), "Decompress") == module, original
            assert gzip.decompress(files.pop("package/index.html.gz")) == files["package/index.html"], original
            expected = site(packed, files["package/blazor.boot.json"])
            assert not [name for name in {**files, **expected} if files.get(name) != expected.get(name)], original


make() if sys.argv[1] == "make" else check(sys.argv[3])
