"""Runs ticker.c under `lastlap run`, and reads its journal as docs/dump-format.md describes it."""

import os
import signal
import struct
import subprocess
import time
from collections import namedtuple
from contextlib import contextmanager, suppress
from pathlib import Path

from support import TOOL, built, dumps

BLOCK = struct.Struct("<8xI4xH2xH2xQ64x")
Block = namedtuple("Block", "at stored_size kind offset time_ns")
LAST_PIECE, MARK = 2, 3
SMALL_RING = {"LASTLAP_RING": "256K", "LASTLAP_SYNC": "0"}
LAP = 8000  # Ticks that surely fit into that ring. Twice as many surely do not.
RING_TICKS = (256 << 10) // 20


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def journals():
    return list(Path(os.environ["LASTLAP_DIR"]).glob(".history/*"))


def segments():
    return [path for journal in journals() for path in sorted(journal.glob("segment-*"))]


def blocks():
    for path in segments():
        with suppress(FileNotFoundError):
            yield from blocks_in(path.read_bytes())


def blocks_in(data):
    at = 0
    while at + BLOCK.size <= len(data):
        block = Block(at, *BLOCK.unpack_from(data, at))
        yield block
        at += BLOCK.size + block.stored_size


class Ticker:
    def __init__(self, supervisor):
        self.supervisor = supervisor
        self.do("tick 1")

    def do(self, line):
        self.supervisor.stdin.write(line + "\n")
        self.supervisor.stdin.flush()
        answer = self.supervisor.stdout.readline()
        if answer:
            self.ticks, self.pid = map(int, answer.split())

    def settle(self):
        """Waits until the journal has all that was recorded. Only new events bring a new mark."""
        now = time.monotonic_ns()
        wait_for(
            lambda: any(b.kind == MARK and b.time_ns > now for b in blocks()) or self.do("tick 1")
        )

    def laps(self, count):
        for _ in range(count):
            self.do(f"tick {LAP}")
            self.settle()

    def crash(self):
        self.do("abort")
        self.supervisor.wait(100)
        return dumps()[-1]

    def kill(self, *, program):
        self.supervisor.kill()
        self.supervisor.wait()
        if program:
            os.kill(self.pid, signal.SIGKILL)
        self.supervisor.stdin.close()
        self.supervisor.stdout.read()


@contextmanager
def ticking(*options, **more):
    command = [TOOL, "run", *options, "--", built("tests/history/ticker")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        command, text=True, env={**os.environ, **SMALL_RING, **more}, **pipes
    ) as process:
        try:
            yield Ticker(process)
        finally:
            process.send_signal(signal.SIGCONT)
    assert process.returncode != 99
