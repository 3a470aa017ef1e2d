"""A real core, with its notes moved to the front and its memory cut short."""

import struct
import tempfile
from pathlib import Path

from support.cores import make_core


def make(folder):
    with tempfile.TemporaryDirectory() as scratch:
        data = make_core(Path(scratch))[0].read_bytes()
    (table,) = struct.unpack_from("<Q", data, 32)
    (count,) = struct.unpack_from("<H", data, 56)
    headers = [list(header) for header in struct.iter_unpack("<II6Q", data[table:][: count * 56])]
    body = b""
    for header in headers:
        kind, _, offset, _, _, size, _, _ = header
        piece = data[offset:][: min(size, 12000 if kind == 4 else 32)]
        header[2], header[5] = table + count * 56 + len(body), len(piece)
        body += piece
    small = data[:table] + b"".join(struct.pack("<II6Q", *header) for header in headers) + body
    (folder / "core").write_bytes(small)
    (folder / "many").write_bytes(small[:56] + b"\xff\xff" + small[58:])
