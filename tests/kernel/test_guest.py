"""What needs a whole machine: tid reuse, system-wide recording, global state. One guest runs it."""

import fcntl
import json
import os
import re
from pathlib import Path

import pytest

from kernel.tracing import PRELOADED
from support import PLAIN_TOOL, ROOT, built, need, run

SCRIPT = r"""
part() { echo; echo "=== $1"; }
mkdir /opt/record
mv /opt/liblastlap-preload.so /opt/liblastlap.so.1 /opt/record
part private
grep -c tracefs /proc/mounts
lastlap watch --json -e task_newtask --extra numa_node -o births -- \
    sh -c 'taskset 1 sh -c "/bin/true; exit"; taskset 2 sh -c "/bin/true; exit"; exit'
grep -c tracefs /proc/mounts
part nodes; cat births

mkdir '/odd place'; mount -t tracefs tracefs '/odd place'; cd '/odd place'
state() { cat tracing_on trace_clock trace_options set_event buffer_size_kb; ls instances; }
echo stacktrace > trace_options; echo nooverwrite > trace_options
part before; state
part system
mkfifo /tmp/go; sh -c 'read x < /tmp/go; /bin/true; exit' & old=$!
lastlap watch --json -e 'sched_process_ex*' -o /tmp/all & watch=$!
until [ -s /tmp/all ]; do /bin/usleep 50000; done
echo > /tmp/go; wait $old; kill $watch; wait $watch
echo "$old $$ $?"; cat /tmp/all
part crowded
export LASTLAP_DIR=/tmp/dumps
lastlap run --kernel=system --slow request=20ms late crowded 2> /dev/null
lastlap report --json
part after; state
echo nostacktrace > trace_options

part refused
echo 3 > /proc/sys/kernel/perf_event_paranoid
echo 'user:x:9:9::/tmp:/bin/sh' > /etc/passwd
su user -c '/opt/lastlap run --kernel echo ran'

echo 330 > /proc/sys/kernel/pid_max
echo 299 > /proc/sys/kernel/ns_last_pid
part reuse; census -a 600 /bin/true
part loss; census -a -l 400 /bin/true
"""


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    """The output of each part. Workers that run in parallel share one boot."""
    need("qemu-system-x86_64", "busybox", "cpio")
    if os.uname().machine != "x86_64":
        pytest.skip("the guest is x86-64, and runs this machine's programs")
    if not Path(os.environ.get("LASTLAP_GUEST_KERNEL", ROOT / "build/guest/vmlinuz")).exists():
        pytest.skip("no kernel for the guest: run scripts/guest-kernel")
    base = tmp_path_factory.getbasetemp()
    with open(
        (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "guest", "a+"
    ) as kept:
        fcntl.flock(kept, fcntl.LOCK_EX)
        kept.seek(0)
        if not (output := kept.read()):
            programs = [PLAIN_TOOL, built("tests/kernel/census"), built("tests/kernel/late")]
            programs += [built(f"src/{path}") for path in PRELOADED]
            output = run(ROOT / "scripts/guest", *programs, input=SCRIPT, timeout=280).stdout
            kept.write(output)
    _, *parts = re.split(r"\n=== (\w+)\n", output)
    return {name: text.splitlines() for name, text in zip(parts[::2], parts[1::2])}


def test_tracefs_is_mounted_where_nobody_sees_it(guest):
    assert guest["private"] == ["0", "0"]


def test_the_numa_node_is_that_of_the_cpu(guest):
    births = list(map(json.loads, guest["nodes"]))
    assert {(event["cpu"], event["extra"]["numa_node"]) for event in births} == {(0, 0), (1, 1)}


def test_global_state_is_left_alone(guest):
    assert "stacktrace" in guest["before"] and guest["before"] == guest["after"]


def test_the_whole_machine_is_watched_with_tasks_older_than_the_recording(guest):
    old, parent, status = map(int, guest["system"][0].split())
    [task] = (
        event["context"]["task"]
        for event in map(json.loads, guest["system"][1:])
        if event["tid"] == old
    )
    assert (task["tgid"], task["parent"], task["comm"], status) == (old, parent, "sh", 0)


def test_a_whole_system_recording_gives_each_holder_its_exact_share(guest):
    own, report = json.loads(guest["crowded"][0]), "".join(guest["crowded"][1:])
    assert f'"tid":{own["other"]},"pid":{own["other"]},"comm":"hog","interrupt":false' in report
    assert "shared_with" not in report


def test_where_perf_is_refused_too_the_program_still_runs(guest):
    message, output = guest["refused"]
    assert "run as root" in message and "perf_event_paranoid" in message and output == "ran"


def test_reused_tids_are_neither_wrong_nor_unknown(guest):
    result = json.loads(*guest["reuse"])
    assert result["reused_tids"] > 500 and result["losses"] == 0
    assert result["model"] == [0, 0], "wrong, unknown"
    assert (result["wrong_parents"], result["wrong_kinds"], result["out_of_order"]) == (0, 0, 0)


def test_reused_tids_are_not_wrong_when_events_are_lost(guest):
    result = json.loads(*guest["loss"])
    assert result["reused_tids"] > 300 and result["losses"] > 0
    assert result["old_tasks_known_after_loss"] > 0
    assert (result["model"][0], result["wrong_parents"], result["wrong_kinds"]) == (0, 0, 0)
