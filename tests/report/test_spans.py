"""Requests, deadlines and calls, from the macros to the report, Perfetto and the page's data."""

import re
import signal
import subprocess
from collections import defaultdict
from pathlib import Path

from export.subjects import export, pack
from export.test_perfetto import data_of, decode, slices
from supervise.subjects import finish, only_dump, started, wait_until
from support import TOOL, built, dumps, events, need, run
from support.reports import compile_program, crash, report, report_text

COROUTINES = """
#include <lastlap.h>
#include <coroutine>
#include <thread>
#include <unistd.h>
struct Task {
    struct promise_type {
        Task get_return_object() {
            return {std::coroutine_handle<promise_type>::from_promise(*this)};
        }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};
static Task serve(int id) {
    LAP_SPAN("request", LAP_I32("id", id));
    co_await std::suspend_always{};
    LAP_TRACE("reply", LAP_I32("id", id));
}
int main() {
    lap_start(nullptr);
    Task first = serve(1), second = serve(2), third = serve(3);
    usleep(30000);
    first.handle.resume();
    std::thread([&] { second.handle.resume(); }).join();
    __builtin_trap();
}
"""


def record(scenario, **environment):
    return crash(scenario, program=built("tests/report/spans"), env=environment)


def test_scoped_spans_of_coroutines_pair_with_their_own_ends(tmp_path):
    need("c++")
    (tmp_path / "main.cpp").write_text(COROUTINES)
    program = compile_program(tmp_path / "main", "-std=c++20", "main.cpp", compiler="c++")
    slow = {"LASTLAP_SLOW": "request=20ms", "LASTLAP_SLOW_INTERVAL": "0"}
    run(program, status=None, env=slow)
    late, crashed = (report(dump) for dump in dumps())
    assert late["late_span"]["begin"]["fields"] == {"id": 1}
    assert [step["name"] for step in late["late_span"]["steps"]] == ["reply", "request"]
    assert [span["fields"] for span in crashed["threads"][0]["open_spans"]] == [{"id": 3}]
    # The second was late too, on another thread, but had been open during the first's dump.
    assert [(loss["what"], loss["count"]) for loss in crashed["losses"]] == [("dumps", 1)]


def test_a_late_request_is_followed_across_threads():
    dump = record("handoff", LASTLAP_SLOW="request=20ms")
    facts = report(dump)
    span = facts["late_span"]
    assert span["begin"]["fields"] == {"span_id": 7, "path": "/seven"}
    assert [(step["name"], step["comm"]) for step in span["steps"]] == [
        ("parse", "parser"),
        ("answer", "answerer"),
        ("request", "answerer"),
    ]
    assert span["end_tid"] == facts["cause"]["tid"] != span["begin"]["tid"]
    assert span["duration_ns"] >= span["pause_ns"] >= 3e7
    assert re.search(r'began on thread \d+ "spans" and ended on .* "answerer"', report_text(dump))


def test_a_crash_is_during_the_requests_in_flight_and_first_its_threads_own():
    dump = record("in_flight")
    facts = report(dump)
    assert [span["fields"] for span in facts["threads"][0]["open_spans"]] == [{"span_id": 9}]
    assert [each["begin"]["fields"]["span_id"] for each in facts["open_requests"]] == [9, 8]
    lines = rf"during +request span_id=9, .* on thread {facts['pid']}\n +request span_id=8 "
    assert re.search(lines, report_text(dump))


def test_a_request_whose_end_was_overwritten_is_not_said_to_be_open():
    dump = record("lapped_end", LASTLAP_RING="64K")
    facts = report(dump)
    assert facts["threads"][0]["open_spans"] == []
    assert [each["may_have_ended"] for each in facts["open_requests"]] == [True]
    assert "unless its end has been overwritten" in report_text(dump)


def test_open_spans_are_bounded_and_the_overflow_is_counted():
    dump = record("too_many", LASTLAP_RING="4M", LASTLAP_SLOW="request=1h")
    losses = {loss["what"]: loss["count"] for loss in report(dump)["losses"]}
    assert losses["open spans"] == 70000 - 65536 <= losses["timings"] < 10000


def test_an_id_at_one_end_only_pairs_as_nesting_does():
    span = report(record("one_sided", LASTLAP_SLOW="request=20ms"))["late_span"]
    assert (span["begin"]["fields"], span["open"]) == ({"span_id": 3}, False)


def test_requests_are_slices_of_their_own_joined_by_flows(tmp_path):
    dump = record("in_flight")
    packets = decode(export("perfetto", tmp_path / "trace", dump))
    times = [event["time_ns"] for event in events(dump) if event["name"] == "request"]
    assert [(depth, start, end) for _, depth, start, end in slices(packets)] == [
        (0, times[0], None),
        (0, times[1], times[3]),
        (0, times[2], None),
    ]
    tracks = data_of(packets, "track_descriptor")
    threads = {t["uuid"]: t["thread"]["thread_name"] for t in tracks if "thread" in t}
    flows = defaultdict(list)
    for event in data_of(packets, "track_event"):
        for key, mark in ("flow_ids", ""), ("terminating_flow_ids", "."):
            if key in event:
                flows[event[key]].append(threads[event["track_uuid"]] + mark)
    assert list(flows.values()) == [
        ["spans", "failer"],
        ["spans", "parser", "answerer."],
        ["spans", "parser"],
    ]


def test_a_task_that_is_released_late_is_late(tmp_path):
    dump = record("released", LASTLAP_SLOW="cycle=2s")
    span = report(dump)["late_span"]
    assert span["begin"]["fields"]["n"] == 30
    assert span["duration_ns"] >= span["start_delay_ns"] >= 2.4e9 - 1e6
    assert "after its release" in report_text(dump)
    # It overlaps the cycle before it, which must keep its own end.
    early, _ = slices(decode(export("perfetto", tmp_path / "trace", dump)))
    assert early[3] - early[2] == span["duration_ns"]


def test_calls_stay_right_across_tail_calls_unwinding_and_coroutines(tmp_path):
    dump = record("calls")
    expected = [
        ("main", 0, "open"),
        ("jumps", 1, "left"),
        ("tail", 1, "returned"),
        ("catches", 1, "returned"),
        ("throws", 2, "left"),
        ("resume", 1, "returned"),
        ("coroutine", 2, "left"),
        ("yield", 3, "left"),
        ("resume", 1, "open"),
        ("coroutine", 2, "open"),
        ("yield", 3, "returned"),
    ]
    for path in dump, pack(dump, tmp_path / "scrubbed.tar.zst", "--scrub"):
        assert [
            (
                c["function"],
                c["depth"],
                "open" if c["open"] else "left" if "left" in c else "returned",
            )
            for c in report(path)["threads"][0]["calls"]
        ] == expected
    found = slices(decode(export("perfetto", tmp_path / "trace", dump)))
    assert [(name, depth, end is None) for name, depth, _, end in found] == [
        (f"call.{name}", depth, fate == "open") for name, depth, fate in expected
    ]


def states_of(pid):
    stats = Path(f"/proc/{pid}/task").glob("*/stat")
    return [stat.read_text().rsplit(") ", 1)[1][0] for stat in stats]


def run_hot():
    command = [TOOL, "run", "--slow", "request=1ms,warm_up=1h", built("tests/report/spans"), "hot"]
    return started(*command, env={"LASTLAP_RING": "64K"}, stderr=subprocess.PIPE)


def waits_for_flags(pid):
    """Whether a thread beside the supervisor's main one has started, and gone to sleep."""
    stats = Path(f"/proc/{pid}/task").glob("*/stat")
    return any(") S " in stat.read_text() for stat in stats if stat.parent.name != str(pid))


def test_under_run_the_supervisor_dumps_a_late_span_which_is_not_lapped_meanwhile():
    with run_hot() as process:
        wait_until(lambda: waits_for_flags(process.pid))
        assert finish(process) == 0
        assert f"process {process.subject} ran slow; dump written" in process.stderr.read()
    span = report(only_dump())["late_span"]
    assert [event["name"] for event in span["events"]] == ["request", "inside", "request"]


def test_if_the_supervisor_is_stopped_the_late_thread_dumps_by_itself():
    with run_hot() as process:
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: set(states_of(process.pid)) == {"T"})
        process.stdin.close()
        wait_until(dumps)
        process.send_signal(signal.SIGCONT)
        assert process.wait(timeout=60) == 0
    assert report(only_dump())["late_span"]["begin"]["fields"] == {"id": 1}
