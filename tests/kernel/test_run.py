"""`run --kernel`, and the split of a late span. Only the tree of the program is recorded."""

import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from kernel.datfile import BLOCKED, PREEMPTED, SLEEPING, Dat
from kernel.tracing import NOBODY, PRELOADED, need_ftrace, need_namespaces
from support import PLAIN_TOOL, built, dumps, events, lastlap, need, run

SLOW = ["--slow", "request=20ms"]


def late(mode, *options):
    """What the program measured, and its dump."""
    result = lastlap("run", *options, *SLOW, "--", built("tests/kernel/late"), mode)
    [dump] = dumps()
    return json.loads(result.stdout), dump


def find(key, value):
    if isinstance(value, dict):
        return value.get(key) or next(filter(None, (find(key, v) for v in value.values())), None)


def split_of(dump):
    return find("scheduling", json.loads(lastlap("report", "--json", dump).stdout))


def span_of(dump):
    begin, end = (event for event in events(dump) if event["name"] == "request")
    return begin["time_ns"], end["time_ns"]


def check_sum(split, dump):
    begin, end = span_of(dump)
    assert split["running_ns"] + split["waiting_ns"] + split["sleeping_ns"] == end - begin


def test_a_sleep_is_put_down_to_the_thread_that_ended_it():
    need_ftrace()
    own, dump = late("sleep", "--kernel")
    split = split_of(dump)
    check_sum(split, dump)
    waker = split["woken_by"][0]
    assert (waker["tid"], waker["pid"], waker["comm"]) == (own["other"], own["pid"], "waker")
    assert (
        f"woken by waker (tid {own['other']}, pid {own['pid']})" in lastlap("report", dump).stdout
    )

    # On one clock, the wake-up lies inside the span.
    begin, end = span_of(dump)
    [*_, waking] = (
        event
        for event in events(dump)
        if event["name"] == "sched:sched_waking"
        and event["tid"] == own["other"]
        and event["fields"]["pid"] == own["pid"]
        and event["time_ns"] < end
    )
    assert begin < waking["time_ns"] and waking["time"] is not None


def test_a_wait_is_put_down_to_the_process_that_had_the_cpu():
    need_ftrace()
    own, dump = late("crowded", "--kernel")
    split = split_of(dump)
    check_sum(split, dump)
    holders = [task for share in split["held_by"] for task in (share, share.get("shared_with", {}))]
    assert (own["other"], "hog") in {(task.get("pid"), task.get("comm")) for task in holders}
    assert sum(share["ns"] for share in split["held_by"]) == split["waiting_ns"]


def test_tasks_whose_birth_was_overwritten_keep_their_tgid_and_trace_cmd_agrees():
    need_ftrace()
    need("trace-cmd")
    own, dump = late("flood", "--kernel", "--kernel-buffer", "32K")
    kernel = [event for event in events(dump) if re.match(r"(?!perf:)\w+:", event["name"])]
    assert "task:task_newtask" not in {event["name"] for event in kernel}
    ours = [
        event
        for event in kernel
        if event["comm"] in ("late", "waker", "elder")
        and event["context"]["task"]["state"] != "exited"
    ]
    assert {event["comm"] for event in ours} == {"late", "waker", "elder"}
    assert {event["pid"] for event in ours} == {own["pid"]}

    peer = run("trace-cmd", "report", "-N", "-t", dump / "kernel/trace.dat")
    times = re.findall(r"\[\d+\](?: \S{4,5})? +(\d+)\.(\d{9}): ", peer.stdout)
    assert [int("".join(time)) for time in times] == [event["time_ns"] for event in kernel]
    assert peer.stderr == ""


def test_a_crash_after_a_snapshot_has_the_earlier_events_too():
    need_ftrace()
    lastlap("run", "--kernel", built("tests/kernel/late"), "twice", status=-signal.SIGABRT)
    first, second = (events(dump / "kernel/trace.dat") for dump in dumps())
    times = [event["time_ns"] for event in first]
    assert "sched:sched_process_exec" in {event["name"] for event in first}
    assert set(times) < {event["time_ns"] for event in second}


def check_switches_only(result, dump):
    own, split = json.loads(result.stdout), split_of(dump)
    assert "only the program's own context switches" in result.stderr
    assert split["source"] == "perf" and split["sleeping_ns"] > 0 and split["woken_by"] == []
    check_sum(split, dump)
    switches = [event for event in events(dump) if event["name"].startswith("perf:")]
    assert {event["pid"] for event in switches} == {own["pid"]}
    assert (own["other"], "waker") in {(event["tid"], event["comm"]) for event in switches}
    if shutil.which("trace-cmd"):
        peer = run("trace-cmd", "report", dump / "kernel/trace.dat").stdout
        assert peer.count(" switch_") == len(switches)


def test_without_privilege_the_threads_own_switches_are_used():
    if os.geteuid() != 0:
        pytest.skip("only root can become another user")
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("perf_event_paranoid refuses everything")
    with tempfile.TemporaryDirectory() as folder:
        tool, program = (
            shutil.copy(path, folder) for path in (PLAIN_TOOL, built("tests/kernel/late"))
        )
        for path in PRELOADED:
            Path(folder, path).parent.mkdir(exist_ok=True)
            shutil.copy(built(f"src/{path}"), Path(folder, path))
        os.chown(folder, NOBODY["user"], NOBODY["group"])
        env = {"LASTLAP_DIR": f"{folder}/dumps", "LASTLAP_ARENA_DIR": f"{folder}/arenas"}
        env["LASTLAP_BUILD_DIR"] = folder
        result = run(
            tool, "run", "--kernel", *SLOW, program, "sleep", env=env, cwd=folder, **NOBODY
        )
        check_switches_only(result, *Path(folder, "dumps").glob("late-*"))
        advice = run(tool, "doctor", env=env, cwd=folder, **NOBODY).stdout
        assert re.search(r"^no +run --kernel .*only the program's own", advice, re.M)


def test_inside_a_pid_namespace_the_ids_are_the_programs_own():
    need_ftrace()
    need_namespaces()
    inside = ["unshare", "--pid", "--fork", "--mount-proc"]
    result = run(*inside, PLAIN_TOOL, "run", "--kernel", *SLOW, built("tests/kernel/late"), "sleep")
    assert "pid namespace" in result.stderr
    check_switches_only(result, *dumps())


class Story:
    """A real dump with a late span, and kernel events made to order from the span's beginning."""

    def __init__(self):
        own, self.dump = late("sleep")
        self.tid = own["pid"]
        self.begin, self.end = span_of(self.dump)
        self.dat = Dat()
        self.dat.time = self.begin - 1000
        self.dat.switch(0, 0, self.tid)

    def split(self):
        (self.dump / "kernel").mkdir()
        self.dat.write(self.dump / "kernel/trace.dat")
        return split_of(self.dump)


def shares(listed):
    return [(share["tid"], share["ns"], share["times"]) for share in listed]


def test_every_nanosecond_of_a_span_is_booked_once():
    story = Story()
    dat, tid = story.dat, story.tid
    dat.switch(0, 0, 93, cpu=1, after=0)
    dat.switch(tid, PREEMPTED, 91, after=100)
    dat.switch(91, SLEEPING, 92, after=2000)
    dat.add("sched:sched_migrate_task", 92, after=3000, pid=tid, orig_cpu=0, dest_cpu=1)
    dat.switch(93, PREEMPTED, tid, cpu=1, after=4000)
    dat.wake(92, tid, name="sched:sched_waking", after=100)  # Before it has left the CPU.
    dat.switch(tid, SLEEPING, 93, cpu=1, after=100)
    dat.wake(93, tid, cpu=1, target=1, flags=8, after=500)
    dat.switch(93, PREEMPTED, tid, cpu=1, after=600)
    dat.switch(tid, BLOCKED, 0, cpu=1, after=100)
    dat.wake(0, tid, cpu=1, name="sched:sched_waking", flags=8, after=70000)
    dat.switch(0, 0, tid, cpu=1, after=80)
    split = story.split()
    assert shares(split["held_by"]) == [(93, 4600, 2), (92, 3000, 1), (91, 2000, 1), (0, 80, 1)]
    assert shares(split["woken_by"]) == [(None, 70000, 1), (92, 500, 1)]
    assert split["woken_by"][0]["interrupt"]
    assert [split[f"{part}_ns"] for part in ("waiting", "sleeping", "blocked", "unknown")] == [
        9680,
        70500,
        70000,
        0,
    ]
    check_sum(split, story.dump)


def test_time_in_which_events_were_lost_is_not_booked():
    story = Story()
    story.dat.tick(0, cpu=1, after=100)
    story.dat.lose(1)
    story.dat.switch(story.tid, PREEMPTED, 91, after=1000)
    story.dat.switch(0, 0, story.tid, cpu=1, after=5000)
    split = story.split()
    assert (split["unknown_ns"], split["waiting_ns"], split["sleeping_ns"]) == (6000, 0, 0)
