"""Runs programs under --calls, and reads the calls back."""

import signal

import pytest

from support import BUILD, dumps, events, lastlap


def subject(name):
    """A program of tests/patch."""
    program = BUILD / "tests/patch" / name
    if not (BUILD / "tests/patch/everywhere").exists():
        pytest.skip("this build cannot patch code")
    if not program.exists():
        pytest.skip(f"{name} cannot be built here")
    return program


def run_calls(globs, *command, status=-signal.SIGABRT, options=(), **more):
    return lastlap("run", "--calls", globs, *options, "--", *command, status=status, **more)


def calls_in(dump=None):
    """A dump's calls, or the latest one's: "+name" for each entry and "-name" for each exit."""
    return [
        {"begin": "+", "end": "-"}[event["span"]] + event["name"].removeprefix("call.")
        for event in events(dump or dumps()[-1])
        if event["name"].startswith("call.")
    ]
