"""Starts the programs of this folder, and looks into their dumps."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import BUILD, TOOL, dumps, events

SUBJECT, PLAIN, LOAD, DENY = (
    BUILD / "tests/supervise" / n for n in "subject plain load deny".split()
)
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@contextmanager
def started(*command, env=None, **options):
    """The process, once a pid has been printed, which becomes its `subject`."""
    words = [str(word) for word in command]
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=environment, **pipes, **options) as process:
        try:
            process.subject = int(process.stdout.readline())
            yield process
        finally:
            process.kill()


def supervised(options, steps, **more):
    return started(TOOL, "run", *options.split(), SUBJECT, *steps.split(), **more)


def request(process):
    """Has a subject that serves record its events once."""
    print(file=process.stdin, flush=True)
    assert int(process.stdout.readline()) == process.subject


def finish(process):
    process.stdin.close()
    return process.wait(timeout=60)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]


def arenas():
    return sorted(Path(os.environ["LASTLAP_ARENA_DIR"]).glob("*"))


def only_dump():
    (dump,) = dumps()
    return dump


def named(name, dump, **options):
    return [event for event in events(dump, **options) if event["name"] == name]


def cause(dump):
    return named("lastlap.cause", dump)[0]["fields"]


def sample(dump):
    (event,) = named("sample", dump)
    return event["fields"]


def contents(dump):
    return b"".join(file.read_bytes() for file in dump.rglob("*") if file.is_file())
