"""Events that watch a whole CPU, against a real kernel. They see every task, so it is a guest's."""

import os
from pathlib import Path

import pytest

from support import ROOT, built, need, run

SCRIPT = """
mount -t cgroup2 none /sys/fs/cgroup
# As systemd does. Until some controller is enabled, the kernel gives new groups no perf_event.
echo +pids > /sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/app
echo $$ > /sys/fs/cgroup/app/cgroup.procs
unit_ring whole-cpu
echo "status $?"
"""


def test_context_switches_and_the_cgroup_filter_of_a_whole_cpu():
    need("qemu-system-x86_64", "busybox", "cpio")
    kernel = Path(os.environ.get("LASTLAP_GUEST_KERNEL", ROOT / "build/guest/vmlinuz"))
    if os.uname().machine != "x86_64" or not kernel.exists():
        pytest.skip("no x86-64 kernel for the guest: run scripts/guest-kernel")
    program = built("tests/capture/unit_ring")
    result = run(ROOT / "scripts/guest", program, input=SCRIPT, timeout=280)
    assert "2 test(s) run" in result.stdout and "status 0" in result.stdout, result.stdout
