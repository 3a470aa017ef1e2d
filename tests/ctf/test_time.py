"""Clocks, short timestamps, losses, and the merge."""

import random
import resource
import struct

import pytest

from support import PLAIN_TOOL, events, lastlap, need, run
from support.ctf import (
    BARE,
    babeltrace_events,
    fragments,
    metadata,
    packet,
    skip_if_babeltrace_aborts,
    structure,
    tick,
    ticks,
    unsigned,
    write_trace,
)
from support.ctf_samples import COMPACT, compact, extended

BOOT = 'uuid = "db965ea1-f862-45a3-ab65-602642fdad90";'
OTHER_BOOT = 'uuid = "00000000-f862-45a3-ab65-602642fdad90";'


def times(*paths):
    return [event["time_ns"] for event in events(*paths)]


def test_a_short_timestamp_wraps_and_a_long_one_sets_the_clock(tmp_path):
    wrap, far = 2**27, 2**40 + 3
    stream = b"".join(compact(time) + b"\1" for time in (5, wrap - 1, wrap + 2, wrap + 2))
    stream += extended(far, 31) + compact(far + 9) + b"\2" + extended(far + 10, 4000000000) + b"s\0"
    trace = write_trace(tmp_path, COMPACT, stream=stream)
    found = [(event["time_ns"], event["name"]) for event in events(trace)]
    assert [time for time, _ in found] == [5, wrap - 1, wrap + 2, wrap + 2, far, far + 9, far + 10]
    skip_if_babeltrace_aborts(trace)
    assert found == [(time, name) for time, name, *_ in babeltrace_events(trace)]


@pytest.mark.parametrize(
    "clock, cycles, wall, own",
    [
        ("", 7, None, 7),
        ("absolute = TRUE;", 7, "1970-01-01T00:00:00.000000007Z", 7),
        ("offset_s = 1798176826; offset = 1000000100;", 23, "2026-12-25T05:33:47.000000123Z", 23),
        ("offset = -1;", 0, "1969-12-31T23:59:59.999999999Z", 0),
        ("freq = 32768; offset = 49152;", 8192, "1970-01-01T00:00:01.750000000Z", 250000000),
        ("freq = 3000000000;", 2**63 + 1, None, (2**63 + 1) // 3),
    ],
)
def test_cycles_become_nanoseconds(tmp_path, clock, cycles, wall, own):
    (found,) = events(write_trace(tmp_path, metadata(clock), stream=ticks([cycles])))
    assert (found["time"], found["time_ns"]) == (wall, own)


def test_stream_classes_have_their_own_clocks_and_events(tmp_path):
    description = BARE.replace("le;", "le; packet.header := struct { u8 stream_id; };") + "".join(
        f"""clock {{ name = c{n}; freq = {freq}; offset_s = 100; }};
        event {{ name = e{n}; stream_id = {n}; }};
        stream {{ id = {n};
            event.header := struct {{ integer {{ size = 8; map = clock.c{n}.value; }} t; }}; }};"""
        for n, freq in ((1, 10), (2, 100))
    )
    trace = write_trace(tmp_path, description, a=bytes([1, 1, 2]), b=bytes([2, 5, 15, 25]))
    assert [event["name"] for event in events(trace)] == ["e2", "e1", "e2", "e1", "e2"]


def test_a_ctf2_clock_with_an_origin_of_its_own_has_no_wall_time(tmp_path):
    clock = {"type": "clock-class", "id": "c", "frequency": 1000}
    clock.update({"origin": {"name": "boot", "uid": "1"}, "offset-from-origin": {"seconds": -2}})
    header = structure(t=unsigned(8, roles=["default-clock-timestamp"]))
    stream = {"default-clock-class-id": "c", "event-record-header-field-class": header}
    description = fragments(
        clock, {"type": "data-stream-class", **stream}, {"type": "event-record-class"}
    )
    trace = write_trace(tmp_path, description, stream=b"\5")
    assert lastlap("print", trace).stdout == "-1.995000000 event_0\n"


def test_time_that_runs_backwards_is_one_warning(tmp_path):
    trace = write_trace(tmp_path, metadata(), stream=ticks([10, 4, 11, 3]))
    assert times(trace) == [10, 4, 11, 3]
    (warning,) = lastlap("print", trace).stderr.splitlines()
    assert f"warning: {trace}/stream: offset 78: time runs backwards by 6 ns" in warning


@pytest.fixture
def lossy(tmp_path):
    stream = ticks([1]) + ticks([2], number=1, discarded=17) + ticks([3], number=5, discarded=17)
    return write_trace(tmp_path, metadata(), stream=stream + packet([], number=6, discarded=20))


def test_losses_are_lines_where_they_happened(lossy):
    lines = [line.split(" ", 2)[2] for line in lastlap("print", lossy).stdout.splitlines()]
    assert lines == [
        "tick n=1",
        'lastlap.lost what="events" count=17 reason="discarded by the tracer"',
        "tick n=2",
        'lastlap.lost what="packets" count=3 reason="missing from the stream"',
        "tick n=3",
        'lastlap.lost what="events" count=3 reason="discarded by the tracer"',
    ]


def test_losses_are_no_events_in_json_and_counts(lossy):
    lost = [[loss["fields"]["count"] for loss in event.get("lost", [])] for event in events(lossy)]
    assert lost == [[], [17], [3]]
    result = lastlap("print", "--count", lossy)
    assert result.stdout == "3\n"
    assert result.stderr.count("lastlap.lost") == 3


def test_losses_between_the_files_of_one_stream_are_found(tmp_path):
    write_trace(
        tmp_path / "b",
        metadata(),
        s=ticks([1], number=7, discarded=5) + ticks([2], number=8, discarded=5),
    )
    write_trace(tmp_path / "a", metadata(), s=ticks([3], number=11, discarded=6))
    lost = [[loss["fields"]["count"] for loss in e.get("lost", [])] for e in events(tmp_path)]
    assert lost == [[], [], [2, 1]]


def test_inputs_merge_by_wall_time_and_ties_keep_their_order(tmp_path):
    rng = random.Random(1)
    expected, paths = [], []
    for index in range(9):
        own = sorted(rng.choices(range(200), k=rng.randrange(40)))
        stream = packet([tick(time, index) for time in own])
        clock = f"offset = {1000 + index * 10};"
        paths.append(write_trace(tmp_path / f"t{8 - index}", metadata(clock), stream=stream))
        expected += [(time + index * 10, index) for time in own]
    found = [(e["time_ns"] + e["fields"]["n"] * 10, e["fields"]["n"]) for e in events(*paths)]
    assert found == sorted(expected)


@pytest.mark.parametrize(
    "first, second, warning",
    [
        (BOOT, BOOT, None),
        ("offset_s = 5;", "offset_s = 6;", None),
        ("", "", "means nothing"),
        (BOOT + "offset_s = 5;", OTHER_BOOT, "means nothing"),
        (BOOT + "offset_s = 5;", OTHER_BOOT + "offset_s = 5;", "merged by wall time"),
    ],
)
def test_unrelated_clocks_get_a_warning(tmp_path, first, second, warning):
    write_trace(tmp_path / "a", metadata(first), stream=ticks([1]))
    write_trace(tmp_path / "b", metadata(second), stream=ticks([2]))
    said = lastlap("print", tmp_path / "a", tmp_path / "b").stderr
    assert warning in said and "unrelated" in said if warning else said == ""


def peak_mib(*arguments, **options):
    need("time")
    result = run("time", "--format=%M", PLAIN_TOOL, *arguments, **options)
    return int(result.stderr.splitlines()[-1]) / 1024, result.stdout


def test_ten_thousand_files_need_few_descriptors_and_little_memory(tmp_path):
    streams = {f"s{n}": ticks([n, 20000 - n], stream=n, padding=3000) for n in range(10000)}
    trace = write_trace(tmp_path, metadata(), **streams)

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    peak, output = peak_mib("print", trace, preexec_fn=limit)
    assert [int(line.rpartition("=")[2]) for line in output.splitlines()] == [
        *range(10000),
        *range(10001, 20001),
    ]
    assert peak < 64


def test_memory_does_not_grow_with_the_trace(tmp_path):
    description = BARE + "event { name = e; fields := struct { u64 a, b, c, d; string s; }; };"
    one = struct.pack("<4Q", 1, 2, 3, 4) + b"x" * 31 + b"\0"
    short, _ = peak_mib("print", "--count", write_trace(tmp_path, description, s=one * 10_000))
    long, count = peak_mib("print", "--count", write_trace(tmp_path, description, s=one * 500_000))
    assert count == "500000\n"
    assert long < short + 2
