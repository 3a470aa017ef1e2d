"""Runs a scenario of tests/record/subject, and reads its dump with both lastlap and babeltrace2."""

import os
import re
import signal
from pathlib import Path

from support import dumps, events, need, run

SEGV = -signal.SIGSEGV


def arenas():
    return sorted(Path(os.environ["LASTLAP_ARENA_DIR"]).glob("*"))


class Dump:
    """A dump's events. Making one also checks that babeltrace2 finds the same names and times."""

    def __init__(self, path, result=None, status=0):
        self.path, self.result = path, result
        self.all = events(path, status=status)
        self.events = [event for event in self.all if not event["name"].startswith("lastlap.")]
        need("babeltrace2")
        options = ["--clock-cycles", "--no-delta", "--fields=emf"]
        text = run("babeltrace2", *options, path).stdout
        theirs = re.findall(r"^\[(\d{20})\] (.*?): \{ pid", text, re.M | re.S)
        ours = [(event["time_ns"], event["name"]) for event in self.all]
        assert sorted((int(time), name) for time, name in theirs) == sorted(ours)

    def named(self, name):
        return [event for event in self.all if event["name"] == name]

    def fields(self, name):
        return [event["fields"] for event in self.named(name)]

    def values(self, name, field):
        return [fields[field] for fields in self.fields(name)]

    @property
    def cause(self):
        return self.fields("lastlap.cause")[0]

    @property
    def losses(self):
        return [(loss["what"], loss["count"]) for loss in self.fields("lastlap.lost")]

    def holds(self, data):
        return any(data in file.read_bytes() for file in self.path.iterdir())


class Subject:
    def __init__(self, command):
        self.command = command

    def run(self, *arguments, **options):
        return run(*self.command, *arguments, **options)

    def dump(self, *arguments, **options):
        """Runs a scenario that must add exactly one dump."""
        before = set(dumps())
        result = self.run(*arguments, **options)
        (path,) = set(dumps()) - before
        return Dump(path, result)

    def crash(self, *arguments, **options):
        return self.dump(*arguments, status=SEGV, **options)


def counts_up(numbers):
    return len(numbers) > 0 and numbers == list(range(numbers[0], numbers[-1] + 1))
