"""forms.py MODULE: writes the module in each form that is read into `whole` and `damaged`, files that cannot be read
into `unread`, and files that only look as if they held something into `harmless`."""

import base64
import bz2
import json
import lzma
import random
import sys
import tarfile
import urllib.parse
import zipfile
import zlib
from pathlib import Path

from packing import asar, b64, brotli, encrypted, escaped, gz, pieces, raw_string, save, tar, zipped, zstd

module = Path(sys.argv[1]).read_bytes()
noise = random.Random(1).randbytes(6000)
digits = b64(module)
numbers = ",".join(map(str, module))
tarball = gz(tar({"package/readme": "hello", "package/app.wasm": module}))
archive = zipped({"manifest.json": "{}", "lib/app.wasm": module})
executable = lambda data: b"\x7fELF" + bytes(999) + data + b"\xff" + noise
continued = lambda text, width: "\\\n".join(pieces(text, width))


def response(headers, body):
    block = b"HTTP/1.1 200 OK\r\n" + headers + b"\r\n\r\n" + body
    return b"WARC/1.1\r\nWARC-Target-URI: app.wasm\r\nContent-Length: %d\r\n\r\n%b\r\n\r\n" % (len(block), block)


chunked = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces(brotli(module), 4096)) + b"0\r\n\r\n"
save(
    "whole",
    {
        "package.tgz": tarball,
        "package.tar.xz": lzma.compress(tar({"a" * 200 + ".wasm": module}, tarfile.GNU_FORMAT), preset=0),
        "package.tar.zst": zstd(tar({"app.wasm": module})),
        "package.tar.br": brotli(tar({"app.wasm": module})),
        "joined.tar": tar({"readme": "hello"}) + tar({"app.wasm": module}),
        "extension.zip": archive,
        "extension.crx": b"Cr24\3\0\0\0\4\0\0\0sign" + archive,
        "stored.jar": zipped({"app.wasm": module}, zipfile.ZIP_STORED),
        "streamed.zip": zipped({"app.wasm": module}, streamed=True, zip64=True),
        "joined.zip": archive + zipped({"readme": "hello"}),
        "leak.zip": zipped({"sdk.tgz": tarball}),
        "app.asar": asar({"lib": {"files": {"app.wasm": {"size": len(module), "offset": "2"}}}}, b"{}" + module),
        "crawl.warc.gz": gz(response(b"A: b", b"hello")) + gz(response(b"Transfer-Encoding: chunked", chunked)),
        "native": executable(module),
        "native-quote": executable(b'"' + module),
        "native-gzip": executable(gz(module)),
        "native-base64": executable(f"name{digits}\0".encode()),
        "installer.exe": executable(archive),
        "padded.gz": gz(module) + bytes(512),
        "signed.gz": gz(module) + b"a signature",
        "halves.gz": gz(module[:999]) + gz(module[999:]),
        "halves.zst": b"\x50\x2a\x4d\x18\1\0\0\0x" + zstd(module[:999]) + zstd(module[999:]),
        "padded.xz": lzma.compress(module, preset=0) + bytes(7),
        "padded.br": brotli(module) + bytes(512),
        "module.zlib": zlib.compress(module),
        "numbers.js": f"new Uint8Array([{numbers}])",
        "numbers.c": "char a[] = {\n" + ",\n".join(", ".join(f"0x{b:02x}" for b in row) for row in pieces(module, 12)),
        "numbers.java": "{" + ", ".join(str(byte - 256 * (byte > 127)) for byte in module) + "}",
        "numbers.har": json.dumps({"text": json.dumps(list(module), indent=1)}),
        "numbers-gzip.json": json.dumps(list(gz(module))),
        "hex.js": f'fromHex("{module.hex()}")',
        "hex-prefixed.json": f'"0x{module.hex().upper()}"',
        "hex-spaced.txt": module.hex(" "),
        "hex-wrapped.txt": "\n".join(pieces(module.hex(), 60)) + "\nface\n",
        "zlib.js": f'inflate("{b64(zlib.compress(module))}")',
        "deflate.js": f'inflateRaw("{b64(zlib.compress(module)[2:-4])}")',
        "zip.js": f'unzip("{b64(archive)}")',
        "arrow.js": f'(global => {{ global.bytes = "{digits}"; }})(this)',
        "exports.js": f'(module.exports = "{digits}")',
        "parameter.js": f'(module) => "{digits}"',
        "continued.js": continued(f'x = "{digits}"', 8),
        "continued-eval.js": f"""eval({json.dumps(continued(f'x = "{digits}"', 80))})""",
        "continued-string.js": "x = '\\x00a\\\r\n" + escaped(module[2:])[1:],
        "list.js": json.dumps(pieces(digits, 64) + ["next"]),
        "eval.js": f"eval({json.dumps('x = ' + escaped(module))})",
        "eval.har": json.dumps({"text": f"eval({json.dumps('x = ' + raw_string(module))})"}),
        "source.map": json.dumps({"sourcesContent": ["x = " + raw_string(module)]}),
        "joined-string.js": " +\n".join(escaped(piece) for piece in pieces(module, 500)),
        "octal.c": '"' + "".join(f"\\{byte:03o}" for byte in module) + '"',
        "saved.html": f"<script>x = {raw_string(module)}</script>".replace("\0", "\ufffd"),
        "settings.env": f"WASM={digits.rstrip('=')}\nOTHER=1\n",
        "dotnet.json": '"' + digits.replace("+", "\\u002B") + '"',
        "url.txt": "?module=" + urllib.parse.quote(digits, safe=""),
        "powershell.js": f'x = "{digits}"'.encode("utf-16"),
        "after-text.js": f'"line\\n{digits}"',
    },
)

bad_header = bytearray(tar({"readme": "hello", "app.wasm": module}))
bad_header[1024] ^= 1
save(
    "damaged",
    {
        "no-directory.zip": archive[: archive.index(b"PK\1\2")],
        "bad-header.tar": bytes(bad_header),
        "no-checksum.gz": gz(module)[:-8],
        "no-end.zst": zstd(module)[:-3],
        "beside-encrypted.zip": encrypted(zipped({"secret": noise, "app.wasm": module})),
    },
)

script = lambda string: f"WebAssembly.instantiate(decode(`{string}`))"
save(
    "unread",
    {
        "encrypted.zip": encrypted(zipped({"app.wasm": noise})),
        "bzip2.zip": zipped({"app.wasm": module}, zipfile.ZIP_BZIP2),
        "module.bz2": bz2.compress(module),
        "module.7z": b"7z\xbc\xaf\x27\x1c" + noise,
        "base85.js": script(base64.b85encode(module).decode()) + ";probe([0,97,115,109,1,0,0,0,1,4,1,96,0,0])",
        "scrambled.js": script(b64(bytes(byte ^ 90 for byte in module))),
        "scrambled-pieces.js": "WebAssembly.compile(decode(%s))" % json.dumps(pieces(base64.b85encode(noise).decode(), 99)),
        "scrambled-hex.js": script(noise.hex()),
    },
)

save(
    "harmless",
    {
        "noise": noise,
        "picture.js": script(b64(b"\x89PNG\r\n\x1a\n" + noise)),
        "glue.js": "if (a.b) { WebAssembly.instantiate(c, d).then((e) => f(e, 1)); }\n" * 200,
        "exports.js": "f('a');WebAssembly;" + "".join(f"Module._name_{n}_ABCDEFGHIJ=wasmExports._name_{n};" for n in range(99)) + "g('b')",
        "builder.js": "new WebAssembly.Module(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 1, ...type))",
        "no-webassembly.js": f"x = '{b64(noise)}'",
        "reader": executable(b"\0asm\1\0\0\0\0\0\x1f\x8b\x08\0PK\3\4\0\0\0\0"),
        "gzip-writer.js": "header = [31, 139, 8, 0, 0, 0, 0, 0, 0, 3]; table = [1, 31, 139, 8" + ", 7" * 99 + "]",
        "formula.txt": "x^2 + y^2",
        "arrow.js": "(module) => 1",
    },
)
