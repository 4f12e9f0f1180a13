"""Ways to pack bytes, for the scripts that make test inputs."""

import base64
import gzip
import io
import json
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def save(folder, files):
    for name, data in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(as_bytes(data))


def b64(data):
    return base64.b64encode(as_bytes(data)).decode()


def gz(data):
    return gzip.compress(as_bytes(data), 1, mtime=0)


def brotli(data, direction="Compress"):
    script = f"process.stdout.write(zlib.brotli{direction}Sync(fs.readFileSync(0), {{ params: {{ 1: {2 * (direction == 'Compress')} }} }}))"
    return subprocess.run(["node", "-e", script], input=as_bytes(data), capture_output=True, check=True).stdout


def zstd(data=b"", zero_blocks=0):
    """A frame that stores `data`, and then has blocks of 128 KiB of zeros."""
    header = lambda size, kind: struct.pack("<I", size << 3 | kind << 1)[:3]
    stored = b"".join(header(len(piece), 0) + piece for piece in pieces(data, 10_000))
    return b"\x28\xb5\x2f\xfd\x00\x58" + stored + (header(1 << 17, 1) + b"\0") * zero_blocks + b"\1\0\0"


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def tar(members, format=tarfile.PAX_FORMAT):
    """A member is its contents, or the fields of its header with its contents as `data`."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as archive:
        for name, member in members.items():
            fields = dict(member) if isinstance(member, dict) else {"data": member}
            data = as_bytes(fields.pop("data", b""))
            header = tarfile.TarInfo(name)
            for field, value in {"size": len(data), **fields}.items():
                setattr(header, field, value)
            archive.addfile(header, io.BytesIO(data))
    return output.getvalue()


class Pipe(io.BytesIO):
    """Makes a zip writer put each member's sizes after its data."""

    def seek(self, *_):
        raise OSError


def zipped(members, method=zipfile.ZIP_DEFLATED, streamed=False, zip64=False):
    output = Pipe() if streamed else io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.comment = b"a comment"
        for name, data in members.items():
            header = zipfile.ZipInfo(name, (2020, 2, 2, 2, 2, 2))
            header.compress_type = method
            header.external_attr = (0o120777 if name.endswith("link") else 0o100751) << 16
            with archive.open(header, "w", force_zip64=zip64) as member:
                member.write(as_bytes(data))
    return output.getvalue()


def encrypted(archive):
    """The zip `archive` with its first member flagged as encrypted."""
    archive = bytearray(archive)
    archive[6] |= 1
    archive[archive.index(b"PK\1\2") + 8] |= 1
    return bytes(archive)


def asar(files, data):
    index = json.dumps({"files": files}).encode()
    padded = index + bytes(-len(index) % 4)
    return struct.pack("<4I", 4, len(padded) + 8, len(padded) + 4, len(index)) + padded + data


def escaped(data):
    """A JavaScript string in ASCII."""
    return "'" + "".join(chr(byte) if 32 <= byte < 127 and byte not in b"\\'" else f"\\x{byte:02x}" for byte in data) + "'"


def raw_string(data):
    """A JavaScript string with as few escapes as can be, as Emscripten writes it."""
    table = {ord("\\"): "\\\\", ord("'"): "\\'", 10: "\\n", 13: "\\r"}
    return "'" + data.decode("latin1").translate(table) + "'"
