"""What the tests of live tracing share."""

import functools
import json
import os
import subprocess

import pytest

from support import PLAIN_TOOL, lastlap, need, run

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}

# What `run` loads into its command, as it lies beside the program in the build.
PRELOADED = ["record/liblastlap-preload.so", "record/liblastlap.so.1"]


@functools.cache
def _refusal():
    result = run(PLAIN_TOOL, "watch", "-e", "task_rename", "--", "true", status=None)
    return (
        result.stderr.strip()
        if "permission" in result.stderr or "no tracefs" in result.stderr
        else None
    )


def need_ftrace():
    """Skips unless this user may trace, and the ids in events are those that programs see."""
    if _refusal():
        pytest.skip(_refusal())
    if os.stat("/proc/self/ns/pid").st_ino != 0xEFFFFFFC:
        pytest.skip("inside a pid namespace")


def need_namespaces():
    need("unshare")
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")


def watched(tmp_path, *arguments, **options):
    """The events that `lastlap watch --json` gives, and its result."""
    result = lastlap("watch", "--json", "-o", tmp_path / "events", *arguments, **options)
    return [json.loads(line) for line in (tmp_path / "events").read_bytes().splitlines()], result


def in_tracefs(tmp_path, script):
    """Runs a script in the top folder of a tracefs that only it sees."""
    (tmp_path / "tracefs").mkdir(exist_ok=True)
    enter = 'mount -t tracefs tracefs "$0" && cd "$0" && '
    return run("unshare", "--mount", "sh", "-ec", enter + script, tmp_path / "tracefs").stdout
