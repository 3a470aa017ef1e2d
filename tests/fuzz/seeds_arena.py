"""Arenas of killed processes, as the patches that arena.c reads."""

import re
import signal
import struct

from supervise.subjects import SUBJECT, arenas
from support import run

SCHEMA = b"\1name\0%d\0\3field\0type\0"


def patch(offset, data):
    pieces = ((offset + at, data[at : at + 32768]) for at in range(0, len(data), 32768))
    return b"".join(struct.pack("<IH", at, len(piece)) + piece for at, piece in pieces)


def make(folder):
    settings = {
        "LASTLAP_RING": "32K",
        "LASTLAP_EXTRA": "all.*:backtrace,cpu",
        "LASTLAP_REFS": "sample:pointer=size",
    }
    for steps in ("trace", "variety", "trace variety", "variety late"):
        run(SUBJECT, "start", *steps.split(), "die", env=settings, status=-signal.SIGKILL)
        (arena,) = arenas()
        pieces = re.finditer(rb"(?s)[^\0]+(?:\0{1,16}[^\0]+)*", arena.read_bytes())
        patches = b"".join(patch(piece.start(), piece[0]) for piece in pieces)
        arena.unlink()
        for flags in range(4):
            seed = bytes([flags]) + patches + patch(2**32 - 1, SCHEMA)
            (folder / f"{steps}-{flags}").write_bytes(seed)
