"""
The causes of a delay. The analysis is tested on kernel events made to order. Which stacks a live
kernel gives depends on the machine, so only the long tests look at those.
"""

import subprocess

import pytest

from kernel import datfile
from kernel.datfile import BLOCKED, PREEMPTED, SLEEPING, STACK, Dat
from kernel.test_run import Story, split_of
from kernel.tracing import need_ftrace, need_namespaces
from support import PLAIN_TOOL, built, dumps, events, lastlap

MS = 1_000_000
IN_FAULT, IN_IO = 1, 2


def causes(split, *keys):
    """Without the time in which it ran, of which the span has plenty after the story."""
    return [
        tuple(cause[key] for key in ("kind", "ns", "times", *keys))
        for cause in split["causes"]
        if cause["kind"] != "running"
    ]


def sleep(dat, tid, ns, waker=0, state=SLEEPING, **stack):
    dat.switch(tid, state, 0)
    if stack:
        dat.note(STACK, tid, **stack)
    dat.wake(waker, tid, after=ns, flags=0 if waker else 8)
    dat.switch(0, 0, tid, after=0)


def test_a_lock_leads_to_its_holder_and_to_what_that_waited_for():
    story = Story()
    dat, tid = story.dat, story.tid
    dat.switch(0, 0, 91, cpu=1)
    dat.switch(91, SLEEPING, 92, cpu=1)
    dat.note(STACK, 91, cpu=1, call="futex")
    dat.switch(92, BLOCKED, 0, cpu=1)
    dat.note(STACK, 92, cpu=1, call="fsync", flags=IN_IO)
    dat.switch(tid, SLEEPING, 0)
    dat.note(STACK, tid, call="futex", frames=[0x1235])
    dat.wake(0, 92, cpu=1, target=1, flags=8, after=9 * MS)
    dat.switch(0, 0, 92, cpu=1, after=0)
    dat.wake(92, 91, cpu=1, target=1)
    dat.switch(92, SLEEPING, 91, cpu=1, after=0)
    dat.wake(91, tid, cpu=1)
    dat.switch(0, 0, tid)
    [link] = (cause for cause in story.split()["causes"] if cause["kind"] == "lock")
    assert int(link["where"]["address"], 0) == 0x1234
    chain = []
    while link:
        chain.append((link["kind"], link["ns"], link["task"] and link["task"]["tid"]))
        link = link["behind"]
    assert chain == [("lock", 9 * MS + 2000, 91), ("lock", 9 * MS + 1000, 92), ("io", 9 * MS, None)]
    text = lastlap("report", story.dump).stdout
    assert "until released by job (tid 91" in text and "waited for I/O in fsync" in text


def test_threads_that_wake_each_other_make_no_endless_chain():
    story = Story()
    sleep(story.dat, story.tid, MS, waker=story.tid, call="futex")
    assert causes(story.split()) == [("lock", MS, 1)]


def test_faults_are_counted_by_site_and_take_their_sleeps_but_not_their_waits():
    story = Story()
    dat, tid = story.dat, story.tid
    for frames in ([0x11], [0x11, 0x99], [0x11], [0x21]):
        dat.time += 10000
        dat.note(datfile.MINOR_FAULT, tid, 5000, frames=frames)
    dat.time += 10000
    dat.note(datfile.MAJOR_FAULT, tid, 5 * MS + 3000, frames=[0x31])
    sleep(dat, tid, 3 * MS, state=BLOCKED, flags=IN_FAULT | IN_IO)
    dat.switch(tid, PREEMPTED, 91)
    dat.switch(91, SLEEPING, tid, after=2 * MS)
    split = story.split()
    assert causes(split) == [
        ("major_faults", 3 * MS + 3000, 1),
        ("cpu_taken", 2 * MS, 1),
        ("minor_faults", 15000, 3),
        ("minor_faults", 5000, 1),
    ]
    assert len(split["causes"][-2]["stack"]) == 2
    assert sum(cause["ns"] for cause in split["causes"]) == story.end - story.begin
    assert not split["faults_overwritten"]


def test_what_is_missing_is_said():
    story = Story()
    story.dat.time += 5000
    story.dat.note(datfile.FAULTS_MISSED, -1)
    sleep(story.dat, story.tid, 20 * MS)
    assert story.split()["faults_overwritten"]
    text = lastlap("report", story.dump).stdout
    assert "slept (no stack was kept of it)" in text and "page faults were overwritten" in text


def test_the_sleeps_of_one_call_are_one_cause():
    story = Story()
    for waker, flags in ((91, 0), (0, IN_IO), (92, 0)):
        sleep(story.dat, story.tid, MS, waker, BLOCKED, call="fsync", flags=flags, frames=[5])
    assert causes(story.split(), "syscall") == [("io", 3 * MS, 3, "fsync")]


def test_an_interrupt_is_charged_without_those_inside_it():
    story = Story()
    dat, tid = story.dat, story.tid
    dat.add("irq:softirq_entry", tid, flags=16, after=2000, vec=3)
    dat.add("irq:irq_handler_entry", tid, flags=8, after=3 * MS, irq=9, name="eth0")
    dat.add("irq:irq_handler_exit", tid, flags=8, after=MS, irq=9)
    dat.add("irq:softirq_exit", tid, flags=16, after=MS, vec=3)
    dat.add("irq:irq_handler_exit", tid, flags=8, after=MS, irq=9)  # Its entry was not recorded.
    dat.add("irq:softirq_entry", 91, cpu=1, flags=16, vec=1)
    dat.add("irq:softirq_exit", 91, cpu=1, flags=16, after=MS, vec=1)
    assert causes(story.split(), "interrupt_name") == [
        ("interrupt", 4 * MS, 1, "softirq NET_RX"),
        ("interrupt", MS, 1, "irq eth0"),
    ]


@pytest.mark.parametrize("counted", [0, 30 * MS])
def test_a_thread_that_is_kept_off_an_idle_cpu_is_throttled(counted):
    story = Story()
    dat, tid = story.dat, story.tid
    if counted:
        dat.note(datfile.THROTTLED, -1, counted, until=story.end)
    dat.switch(tid, PREEMPTED, 0, after=2000)
    dat.switch(0, 0, tid, after=30 * MS)
    split = story.split()
    assert (causes(split), split["cgroup_throttled_ns"]) == ([("throttled", 30 * MS, 1)], counted)
    assert ("used up its CPU quota" in lastlap("report", story.dump).stdout) == bool(counted)


def test_a_dump_takes_the_kernels_ids():
    story = Story()
    outer = story.tid + 100000
    story.dat.note(datfile.INNER_ID, outer, story.tid)
    story.dat.switch(story.tid, SLEEPING, outer, after=0)
    split = story.split()
    assert (split["tid"], split["running_ns"]) == (outer, story.end - story.begin)
    assert {(e["pid"], e["tid"]) for e in events(story.dump) if e["name"] == "request"} == {
        (outer, outer)
    }


def test_a_stack_is_printed_with_its_event_and_a_cut_one_is_damage(tmp_path):
    dat = Dat()
    dat.switch(7, SLEEPING, 8)
    dat.note(STACK, 7, call="read", wchan="pipe_read", frames=[0x10, 0x20])
    dat.switch(9, SLEEPING, 10, cpu=1, after=0)
    dat.note(datfile.MINOR_FAULT, 10, 5, frames=[0x30])
    dat.write(tmp_path / "trace.dat")
    fault, first, second = events(tmp_path / "trace.dat")
    assert (fault["name"], fault["fields"]) == ("perf:minor_fault", {"duration_ns": 5})
    assert (first["extra"]["syscall"], len(first["extra"]["backtrace"])) == ("read", 2)
    assert "syscall" not in second["extra"]
    lastlap("export", "--to", "perfetto", "-o", tmp_path / "out", tmp_path / "trace.dat")
    lastlap("report", "--html", tmp_path / "page.html", tmp_path / "trace.dat")

    dat.options = [(number, data[:-1]) for number, data in dat.options]
    dat.write(tmp_path / "cut.dat")
    assert "cut short" in lastlap("print", tmp_path / "cut.dat", status=None).stderr


def held(mode, *options, before=()):
    need_ftrace()
    lastlap("run", "--kernel", *options, "--", *before, built("tests/kernel/held"), mode)
    [dump] = dumps()
    return dump


def test_a_snapshot_has_its_span_split():
    split = split_of(held("snapshot"))
    assert split["span"] == "request" and split["sleeping_ns"] > 0
    assert "sleep" in [cause["kind"] for cause in split["causes"]]


def test_a_snapshot_from_outside_has_kernel_events():
    need_ftrace()
    command = [PLAIN_TOOL, "run", "--kernel", "--", built("tests/kernel/held"), "stuck"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        dump = lastlap("snapshot", int(supervisor.stdout.readline())).stdout.strip()
        split = split_of(dump)
    assert split["span"] == "request" and split["sleeping_ns"] > 0


def test_a_program_in_its_own_pid_namespace_is_one_process():
    need_namespaces()
    dump = held("snapshot", before=("unshare", "-pf", "--mount-proc"))
    split = split_of(dump)
    [begin] = (event for event in events(dump) if event["name"] == "request")
    assert split["tid"] == begin["pid"] == begin["tid"] != 1 and split["sleeping_ns"] > 0


def test_more_events_are_recorded_and_a_wrong_name_is_refused():
    names = ["raw_syscalls:sys_enter", "raw_syscalls:sys_exit"]
    dump = held("snapshot", *(f"--kernel-events={name}" for name in names), "--no-kernel-stacks")
    assert set(names) <= {event["name"] for event in events(dump)}
    result = lastlap("run", "--kernel-events", "no_such_event", "--", "true", status=125)
    assert "no event 'no_such_event'" in result.stderr


@pytest.mark.long
def test_live_stacks_name_both_ends_of_a_lock():
    lock = split_of(held("lock", "--slow", "request=20ms"))["causes"][0]
    assert (lock["kind"], lock["where"]["function"]) == ("lock", "take_lock")
    assert lock["task"]["comm"] == "logger"
    assert (lock["behind"]["kind"], lock["behind"]["where"]["function"]) == ("sleep", "flush_log")


@pytest.mark.long
def test_live_faults_are_counted():
    split = split_of(held("faults", "--slow", "request=100us"))
    faults = next(cause for cause in split["causes"] if cause["kind"] == "minor_faults")
    assert (faults["times"], faults["where"]["function"]) == (4096, "touch_pages")
