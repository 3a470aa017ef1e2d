"""A guest is reset while it records to its disk, and recovers the history at its next boot."""

import json
import os
import random
import re

import pytest

from support import PLAIN_TOOL, ROOT, built, need, run

BOOT = """
export LASTLAP_DIR=/disk/dumps LASTLAP_BUILD_DIR=/tmp LD_LIBRARY_PATH=/opt
ln -s /opt record
exec >/dev/ttyS1 2>&1
mkdir /disk
until mount -t ext4 /dev/nvme0n1 /disk 2>/dev/null; do sleep 0.1; done
lastlap recover
for dump in /disk/dumps/*/; do
    [ -d $dump ] || continue
    lastlap report $dump | head -n 12
    echo "cause $(lastlap report --json $dump | tr -d '\\n')"
    echo "last $(lastlap print --json -e uptime $dump | tail -n 1)"
    lastlap print -e tick $dump |
        awk '!index($0, "n=" NR - 1 " ") { wrong++ } END { print "wrong", wrong + 0 }'
    rm -r $dump
done
echo forever | lastlap run --history 16M -- ticker &
until [ -e /disk/dumps/.history/*/state ]; do sleep 0.1; done
sleep SECONDS
read uptime rest </proc/uptime
echo "reset at $uptime"
stty -F /dev/ttyS1 raw # Waits until that has been sent.
echo b >/proc/sysrq-trigger
"""


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_a_reset_loses_at_most_a_second(tmp_path):
    need("qemu-system-x86_64", "busybox", "cpio", "mkfs.ext4")
    kernel = os.environ.get("LASTLAP_GUEST_KERNEL", ROOT / "build/guest/vmlinuz")
    if not os.path.exists(kernel):
        pytest.skip("scripts/guest-kernel fetches the guest's kernel")
    run("mkfs.ext4", "-q", tmp_path / "disk", "128M")
    libraries = [built(f"src/record/liblastlap{end}") for end in (".so.1", "-preload.so")]
    programs = (PLAIN_TOOL, built("tests/history/ticker"), *libraries)
    seeded, reset_at, losses = random.Random(19), None, []
    for _ in range(51):
        script = BOOT.replace("SECONDS", f"{seeded.uniform(0.5, 2.5):.2f}")
        env = {"LASTLAP_GUEST_DISK": tmp_path / "disk"}
        output = run(ROOT / "scripts/guest", *programs, input=script, env=env, timeout=300).stdout
        if reset_at:
            said = dict(re.findall(r"^(cause|last|wrong) (.*)", output, re.MULTILINE))
            assert "the machine went down" in output and said["wrong"] == "0", output
            assert json.loads(said["cause"])["cause"]["kind"] == "reset"
            losses.append(reset_at - json.loads(said["last"])["fields"]["ms"] / 1000)
            print(f"lost {losses[-1]:.2f} s", flush=True)
        assert "reset at" in output
        reset_at = float(output.split()[-1])
    assert max(losses) <= 1
