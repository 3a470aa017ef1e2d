"""Long histories, in the form that history.c describes."""

import os
import struct
import tempfile
from unittest import mock

from history.ticking import BLOCK, blocks_in, ticking
from support import dumps, run


def unpacked(segment):
    data = segment.read_bytes()
    for block in blocks_in(data):
        header = bytearray(data[block.at : block.at + BLOCK.size])
        stored = data[block.at + BLOCK.size :][: block.stored_size]
        columns = run("zstd", "-d", input=stored, text=False).stdout if stored else b""
        struct.pack_into("<I", header, 8, len(columns))
        yield header + columns


def make(folder):
    for name, ticks in ("after", 10), ("past", 3000):
        with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(
            os.environ, LASTLAP_DIR=scratch
        ):
            with ticking("--history", "1M", "--after", "1h", LASTLAP_RING="32K") as ticker:
                ticker.do("refer")
                ticker.settle()
                for line in f"tick {ticks}", "thread 5", "snapshot", "refer", "tick 20":
                    ticker.do(line)
            history = dumps()[0] / "history"
            junction = (history / "junction").read_bytes()
            blocks = [
                block for path in sorted(history.glob("segment-*")) for block in unpacked(path)
            ]
        (folder / name).write_bytes(b"".join([struct.pack("<I", len(junction)), junction, *blocks]))
