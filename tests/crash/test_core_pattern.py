"""`recover --dying` in core_pattern, which is machine-wide and so is set in a guest."""

import json
import os
from pathlib import Path

import pytest

from support import PLAIN_TOOL, ROOT, built, lastlap, need, run

SCRIPT = r"""
echo '|/opt/lastlap recover --dying %P --dir /tmp/dumps' > /proc/sys/kernel/core_pattern
echo 1 > /proc/sys/kernel/core_pipe_limit
export LASTLAP_DIR=/tmp/dumps LD_LIBRARY_PATH=/opt
for command in 'static thread-overflow' 'deaths earlier_handler raise'; do
    $command > /dev/null 2>&1
    echo "$? $(ls /tmp/dumps | wc -l) $(find /tmp -name 'core*' | wc -l)"
    lastlap report --json /tmp/dumps
done 2> /dev/null
"""


@pytest.mark.long
def test_a_static_program_is_dumped_and_no_crash_is_dumped_twice(tmp_path):
    need("qemu-system-x86_64", "busybox", "cpio")
    if os.uname().machine != "x86_64":
        pytest.skip("the guest is x86-64, and runs this machine's programs")
    if not Path(os.environ.get("LASTLAP_GUEST_KERNEL", ROOT / "build/guest/vmlinuz")).exists():
        pytest.skip("no kernel for the guest: run scripts/guest-kernel")
    run("cc", "-g", "-static", ROOT / "tests/supervise/plain.c", "-o", tmp_path / "static")
    programs = [PLAIN_TOOL, tmp_path / "static", built("tests/crash/deaths")]
    programs.append(built("src/record/liblastlap.so.1"))
    lines = run(ROOT / "scripts/guest", *programs, input=SCRIPT, timeout=280).stdout.splitlines()
    assert lines[0::2] == ["139 1 0", "139 2 0"]
    static = json.loads(lines[1])
    assert static["cause"]["diagnosis"] == "stack_overflow" and len(static["threads"]) == 2
    assert static["where"]["function"] == "descend"
    assert json.loads(lines[3])["where"]["function"] == "crash"


def test_anything_but_a_core_is_refused():
    result = lastlap("recover", "--dying", os.getpid(), input="not a core", status=1)
    assert "kernel.core_pattern" in result.stderr
