"""What views make of the meaning that the kernel's and LTTng's events are given."""

import struct

from export.subjects import export
from export.test_perfetto import decode, slices
from kernel.datfile import SLEEPING, THREAD, ZOMBIE, Dat
from page.data import page_index, thread_states
from support import ctf, events
from support.reports import crash, report, report_text

GRAPH = {
    f"ftrace:funcgraph_{edge}": ("unsigned long func; int depth", '"%ps", (void *)REC->func')
    for edge in ("entry", "exit")
}


def test_an_overrun_of_a_kernel_buffer_is_a_loss_and_its_wrap_is_not():
    dump = crash("plain")
    dat = Dat()
    dat.lose(0, 1000)
    dat.tick(7)
    dat.lose(0, 25)
    dat.tick(7)
    (dump / "kernel").mkdir()
    dat.write(dump / "kernel/trace.dat")
    assert [(loss["count"], loss["reason"]) for loss in report(dump)["losses"]] == [
        (25, "overwritten")
    ]
    assert "25 events: overwritten" in report_text(dump)


def test_the_tid_that_a_thread_gives_up_in_exec_stops_running(tmp_path):
    dat = Dat()
    dat.birth(1, 7, 0)
    dat.birth(7, 8, THREAD)
    dat.switch(0, 0, 8, cpu=1)
    dat.exit(7)
    dat.switch(7, ZOMBIE, 0)
    dat.exec(7, 8, cpu=1)
    dat.switch(7, SLEEPING, 0, cpu=1)
    path = dat.write(tmp_path / "trace.dat")

    states = thread_states(path)
    assert states == {7: ["exited", "running", "sleeping"], 8: ["running", "exited"]}

    bundles = [
        p["ftrace_events"]
        for p in decode(export("perfetto", tmp_path / "t", path))
        if p.get("ftrace_events", {}).get("cpu") == "1"
    ]
    switches = [bundle["event"]["sched_switch"] for bundle in bundles]
    assert [s["prev_pid"] + ">" + s["next_pid"] for s in switches] == ["0>8", "8>7", "7>0"]


def test_function_graph_events_are_calls(tmp_path):
    dat = Dat(events=GRAPH)
    dat.kallsyms = "c0001000 T vfs_read\nc0002000 t rw_verify_area\nc0003000 T schedule\n"
    for edge, function in [("entry", 1), ("entry", 2), ("exit", 2), ("entry", 3), ("exit", 1)]:
        dat.add(f"ftrace:funcgraph_{edge}", 7, func=0xC0000000 + 0x1000 * function)
    path = dat.write(tmp_path / "trace.dat")

    assert [event["span"] for event in events(path)] == ["begin", "begin", "end", "begin", "end"]
    calls = report(path)["threads"][0]["calls"]
    assert [(call["function"], call["depth"], "left" in call) for call in calls] == [
        ("vfs_read", 0, False),
        ("rw_verify_area", 1, False),
        ("schedule", 1, True),
    ]
    found = slices(decode(export("perfetto", tmp_path / "trace", path)))
    assert [(name, depth, end - start) for name, depth, start, end in found] == [
        ("vfs_read", 0, 4000),
        ("rw_verify_area", 1, 1000),
        ("schedule", 1, 1000),
    ]
    assert "rw_verify_area" in [own["name"] for own in page_index(path)["classes"]]


def test_calls_deeper_than_perfetto_nests_keep_their_own_ends(tmp_path):
    depth = 1200
    classes = "".join(
        f'event {{ name = "lttng_ust_cyg_profile:func_{edge}"; id = {number}; '
        "fields := struct { u64 _addr; u64 _call_site; }; };"
        for number, edge in enumerate(["entry", "exit"])
    )
    levels = [*range(depth), *reversed(range(depth))]
    stream = ctf.packet(
        [
            ctf.event(100 + n, struct.pack("<QQ", 0x1000 + level, 0), id=int(n >= depth))
            for n, level in enumerate(levels)
        ]
    )
    trace = ctf.write_trace(tmp_path / "lttng", ctf.metadata(events=classes), stream=stream)
    found = slices(decode(export("perfetto", tmp_path / "trace", trace)))
    assert max(nesting for _, nesting, _, _ in found) < 255
    assert [(name, start, end) for name, _, start, end in found] == [
        (hex(0x1000 + level), 100 + level, 99 + 2 * depth - level) for level in range(depth)
    ]
