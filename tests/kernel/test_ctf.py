"""Kernel traces that LTTng and perf wrote as CTF get the task model."""

import struct

import pytest

from support import corpus, ctf, events, lastlap, need, run

TEXT = "integer { size = 8; align = 8; signed = false; encoding = UTF8; }"
LTTNG = {
    "sched_switch": "prev_comm prev_tid prev_state next_comm next_tid",
    "sched_waking": "comm tid target_cpu",
    "sched_process_fork": "parent_comm parent_tid parent_pid child_comm child_tid child_pid",
    "sched_process_exit": "comm tid",
    "lttng_statedump_process_state": "tid pid ppid name",
    "syscall_entry_read": "fd",
}
PERF = {
    "sched:sched_switch": "perf_tid perf_pid prev_comm prev_pid prev_state next_comm next_pid",
    "sched:sched_waking": "perf_tid perf_pid common_flags comm pid target_cpu",
}


def write(folder, classes, *packets):
    """Each packet is a count of discarded events so far, and then events, all of CPU 1."""

    def declare(name):
        return f"{TEXT} {name}[16];" if name.endswith(("comm", "name")) else f"i32 {name};"

    def encode(value):
        return value.encode().ljust(16, b"\0") if type(value) is str else struct.pack("<i", value)

    text = 'env { domain = "kernel"; };\n' + "".join(
        f'event {{ name = "{name}"; id = {number}; '
        f'fields := struct {{ {" ".join(map(declare, fields.split()))} }}; }};\n'
        for number, (name, fields) in enumerate(classes.items())
    )
    stream, time = b"", 0
    for number, (discarded, *rows) in enumerate(packets):
        encoded = []
        for name, *values in rows:
            time += 1000
            encoded += [ctf.event(time, b"".join(map(encode, values)), list(classes).index(name))]
        stream += ctf.packet(encoded, number, discarded, pid=1, tid=0)
    description = ctf.metadata(events=text).replace("i32 pid; i32 tid;", "u32 cpu_id; u32 pad;", 1)
    return ctf.write_trace(folder, description, stream=stream)


def switch(before, after, state=1):
    return ("sched_switch", f"t{before}", before, state, f"t{after}", after)


def reads(trace):
    found = events("-e", "syscall_entry_read", trace)
    return [(event["pid"], event["tid"], event["comm"]) for event in found]


READ = ("syscall_entry_read", 3)
NOBODY = (None, None, None)


def test_lttngs_events_belong_to_the_task_that_was_switched_to(tmp_path):
    rows = [
        *[READ, ("lttng_statedump_process_state", 11, 10, 1, "t11"), switch(0, 11), READ],
        *[("sched_process_fork", "t11", 11, 10, "t11", 12, 10), switch(11, 12), READ],
        *[("sched_process_exit", "t12", 12), switch(12, 11, state=64)],
        *[("sched_process_fork", "t11", 11, 10, "t11", 12, 12), switch(11, 12), READ],
        *[switch(12, 99), READ, ("sched_waking", "t11", 11, 1)],
    ]
    trace = write(tmp_path / "t", LTTNG, [0, *rows])
    assert reads(trace) == [NOBODY, (10, 11, "t11"), (10, 12, "t12"), (12, 12, "t12")] + [
        (None, 99, "t99")
    ]
    assert events(trace)[-1]["extra"] == {"wakee_tgid": 10}


def test_nothing_is_carried_across_a_loss(tmp_path):
    first = [0, ("lttng_statedump_process_state", 11, 10, 1, "t11"), switch(0, 11), READ]
    trace = write(tmp_path / "t", LTTNG, first, [5, READ, switch(7, 11), READ])
    assert reads(trace) == [(10, 11, "t11"), NOBODY, (None, 11, "t11")]


def test_a_trace_that_skips_switches_is_not_guessed_at(tmp_path):
    trace = write(tmp_path / "t", LTTNG, [0, switch(11, 50), switch(11, 51), READ])
    assert reads(trace) == [NOBODY]


def test_perfs_events_name_their_task_and_teach_the_model(tmp_path):
    rows = [
        ("sched:sched_switch", 11, 10, "a", 11, 1, "b", 21),
        ("sched:sched_waking", 21, 20, 0, "a", 11, 1),
        ("sched:sched_switch", 21, 20, "b", 21, 2, "a", 11),
    ]
    found = events(write(tmp_path / "t", PERF, [0, *rows]))
    assert [(event["pid"], event["tid"]) for event in found] == [(10, 11), (20, 21), (20, 21)]
    assert found[1]["extra"] == {"wakee_tgid": 10}
    assert found[2]["context"]["prev"]["state"] == "blocked"


def test_a_real_lttng_trace_has_tasks_and_scheduling(tmp_path):
    need("protoc")
    trace = corpus("ctf/v1/lttng-tracefile-rotation/kernel")
    found = events("-e", "sched_stat_runtime", trace)
    known = [event for event in found if event["tid"] is not None]
    assert len(known) > 0.99 * len(found)
    # The kernel accounts for the task on the CPU, and now and then for one on another.
    assert sum(event["tid"] == event["fields"]["tid"] for event in known) > 0.9 * len(known)

    lastlap("export", "--to", "perfetto", "-o", tmp_path / "out", trace)
    decoded = run("protoc", "--decode_raw", input=(tmp_path / "out").read_bytes(), text=False)
    assert decoded.stdout.count(b'"lttng-consumerd"') > 100


@pytest.mark.parametrize("offset", ["offset_s = 9600000000;", "offset_s = -9600000000;"])
def test_a_clock_offset_that_overflows_is_named(tmp_path, offset):
    trace = ctf.write_trace(tmp_path / "t", ctf.metadata(offset), stream=ctf.ticks([5]))
    result = lastlap("print", "--json", trace, status=3)
    assert 'the offset of clock "main" overflows' in result.stderr
    assert '"time":null,"time_ns":5' in result.stdout
