"""Runs programs under `lastlap run --record`, and reads what they leave."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import BUILD, TOOL, dumps, events, lastlap

PROGRAMS = BUILD / "tests/interpose"


def here():
    """The test's own folder."""
    return Path(os.environ["LASTLAP_DIR"]).parent.resolve()


def record(kinds, *command, options=(), status=None, **more):
    """Runs a command in the test's folder. A program of tests/interpose goes by its name."""
    program = PROGRAMS / command[0] if (PROGRAMS / command[0]).exists() else command[0]
    words = ["--record", kinds, *options, "--", program, *command[1:]]
    return lastlap("run", *words, status=status, cwd=here(), **more)


def crash(kinds, *command, **more):
    """The one dump that the command adds."""
    before = set(dumps())
    result = record(kinds, *command, **more)
    added = set(dumps()) - before
    assert result.returncode < 0 and len(added) == 1, (result.stdout, result.stderr)
    return added.pop()


def calls(dump, globs, *filters):
    """The fields of the events, each with its `name`, `tid` and the `function` that called."""
    found = events("-e", globs, *filters, dump)
    return [
        {**e["fields"], "name": e["name"], "tid": e["tid"], "function": caller_of(e)} for e in found
    ]


def caller_of(event):
    return event["fields"]["caller"][-1]["function"]


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


@contextmanager
def running(*command, **options):
    """A process with pipes, which is asked to end with the block, and then made to."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([str(word) for word in command], **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(timeout=60)
            finally:
                process.kill()


def supervised(*words, **options):
    return running(TOOL, "run", *words, cwd=here(), **options)


def need_to_attach():
    """Skips the test unless lastlap may read a process that is not its child."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (2 if os.geteuid() == 0 else 0):
        pytest.skip("Yama lets no process read another's memory here")


def blocked_threads(pid):
    """How many of its threads sleep in futex()."""
    number = {"x86_64": "202", "aarch64": "98"}[os.uname().machine]
    calls_made = [
        task.read_text().split()[0] for task in Path(f"/proc/{pid}/task").glob("*/syscall")
    ]
    return calls_made.count(number)
