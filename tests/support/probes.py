"""Runs the programs of tests/probe with probes."""

import contextlib
import re
import signal
import subprocess

import pytest

from support import BUILD, ROOT, TOOL, dumps, lastlap
from support.recording import Dump

ABORT = -signal.SIGABRT
BUILDS = [f"{compiler}-O{level}" for compiler in ("gcc", "clang") for level in "02"]


def subject(name):
    if not (BUILD / "tests/probe/server").exists():
        pytest.skip("built without probes, which need Zydis and Capstone")
    if not (BUILD / "tests/probe" / name).exists():
        pytest.skip(f"the compiler of {name} is not installed")
    return BUILD / "tests/probe" / name


def line(mark, file="values.c"):
    """The place of the line that has the comment `line: MARK`."""
    text = (ROOT / "tests/probe" / file).read_text()
    return f"{file}:{text[: text.index(f'/* line: {mark} */')].count(chr(10)) + 1}"


def probed(name, *probes, arguments=(), options=(), status=ABORT):
    """The dump that a subject leaves."""
    before = set(dumps())
    words = [word for probe in probes for word in ("--probe", probe)]
    result = lastlap("run", *words, *options, "--", subject(name), *arguments, status=status)
    (path,) = set(dumps()) - before
    return Dump(path, result)


def mistake(name, *options):
    """What `run` says when it refuses to start a subject."""
    result = lastlap("run", *options, "--", subject(name), status=125)
    assert not result.stdout and not dumps()
    return re.sub(r"^lastlap( run)?: ", "", result.stderr.strip())


class Server:
    def __init__(self, process):
        self.process = process
        self.pid = int(process.stdout.readline())
        assert process.stdout.readline() == "done\n"

    def tell(self, *lines):
        for text in lines:
            print(text, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == "done\n", self.process.wait()

    def probe(self, *arguments, **options):
        return lastlap("probe", self.pid, *arguments, **options)

    def snapshot(self):
        before = set(dumps())
        lastlap("snapshot", self.pid)
        (path,) = set(dumps()) - before
        return Dump(path)


@contextlib.contextmanager
def server(*run_options, threads=0):
    """tests/probe/server.c; under `lastlap run` if there are options for that."""
    command = [*([TOOL, "run", *run_options, "--"] if run_options else []), subject("server")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, str(threads)], **pipes) as process:
        try:
            yield Server(process)
        finally:
            process.stdin.close()
        assert process.wait(timeout=60) == 0
