"""The events of RTE_TRACE_POINTs in dumps."""

import shutil
import signal
import subprocess

import pytest

from support import built, dumps, events, lastlap, need, run
from support.dpdk import PRELOAD, bytes_of, eal, needs_adapter, newest_dump, started

pytestmark = needs_adapter


def tracer(steps, ending, *options, linked=True):
    program = built("tests/dpdk/tracer_linked" if linked else "tests/dpdk/tracer")
    return [program, *eal("--trace=app.*", *options), "--", steps, ending]


def crash(steps, *options, env=None):
    result = run(*tracer(steps, "crash", *options), status=-signal.SIGSEGV, env=env)
    return [int(tid) for tid in result.stdout.split()]


def steps_of(found, tid):
    return [e for e in found if e["tid"] == tid and e["name"] in ("app.step", "app.tick")]


def numbers(events):
    return [event["fields"]["number"] for event in events]


def losses(named):
    return [event["fields"]["reason"] for event in named.get("lastlap.lost", [])]


@pytest.mark.parametrize("linked", [True, False])
def test_every_type_of_field_arrives_and_pointers_become_references(linked):
    env = {"LASTLAP_REFS": "app.buffer:data=length", **({} if linked else {"LD_PRELOAD": PRELOAD})}
    run(*tracer(0, "crash", linked=linked), status=-signal.SIGSEGV, env=env)
    _, named = newest_dump()

    (types,) = named["app.types"]
    assert types["fields"] == {
        **{"s_u8": 200, "s_i8": -100, "s_u16": 60000, "s_i16": -30000, "s_u32": 4000000000},
        **{
            "s_i32": -2000000000,
            "s_u64": 2**64 - 1,
            "s_i64": -(2**63),
            "s_wide": -5,
            "s_size": 6,
        },
        **{"s_single": 1.5, "s_real": -2.25, "s_text": "marked text", "event": -7},
        **{"s_octets[0]": 1, "s_octets[1]": 2},
    }
    assert types["extra"] == {"name": "a name that is longer than the "}
    by_rule, ended = named["app.buffer"]
    assert bytes_of(by_rule["fields"]["data"]) == b"by rule" and by_rule["tid"] == by_rule["pid"]
    assert bytes_of(ended["fields"]["data"]) == b"from a thread that has ended"
    assert ended["tid"] is None
    marked = named["app.marked"][0]["fields"]
    assert (bytes_of(marked.pop("s_text")), marked) == (b"marked", {"after": 9})
    assert not losses(named)
    need("babeltrace2")
    assert run("babeltrace2", dumps()[0]).stdout.count("app.buffer") == 2


@pytest.mark.parametrize("env", [{}, {"LASTLAP_CLOCK": "monotonic"}])
def test_events_have_their_threads_and_times(env):
    tids = crash(300, env=env)
    found, _ = newest_dump()
    for tid in tids:
        theirs = steps_of(found, tid)
        ours = [e for e in found if e["tid"] == tid and e["name"] == "own.step"]
        assert numbers(theirs) == numbers(ours) == list(range(300))
        # With the recorder on the clock, DPDK's counter has to be converted by a measured rate.
        slack = 1_000_000 if env else 0
        for before, event, after in zip(ours, theirs[1:], ours[1:]):
            assert before["time_ns"] - slack <= event["time_ns"] <= after["time_ns"] + slack
        clocked = [event for event in theirs if "clock_ns" in event["fields"]]
        assert min(abs(e["time_ns"] - e["fields"]["clock_ns"]) for e in clocked) < 1_000_000


@pytest.mark.parametrize("steps", [2600, 10000])
def test_history_from_before_a_wrap_is_kept(steps):
    tids = crash(steps, "--trace-bufsz=64K")
    found, named = newest_dump()
    for tid in tids:
        kept = numbers(steps_of(found, tid))
        assert kept == list(range(steps - len(kept), steps))
        assert len(kept) > 0.97 * 65536 / (80 / 3)
    assert not losses(named)


def test_what_discard_mode_dropped_is_reported():
    tids = crash(5000, "--trace-bufsz=64K", "--trace-mode=discard")
    found, named = newest_dump()
    assert numbers(steps_of(found, tids[1]))[:2000] == list(range(2000))
    assert any("discard" in reason for reason in losses(named))


def test_the_event_filter_applies_to_dpdk_too():
    crash(10, env={"LASTLAP_EVENTS": "-app.tick"})
    _, named = newest_dump()
    assert "app.step" in named and "app.tick" not in named


def test_a_crash_under_dpdks_trace_lock_is_dumped():
    run(*tracer(10, "deadlock"), status=-signal.SIGABRT)
    assert len(newest_dump()[1]["app.tick"]) == 6


def test_a_snapshot_of_a_flooding_thread_has_no_gap_or_false_event():
    with started(*tracer(10, "flood", "--trace-bufsz=256K"), stdout=subprocess.PIPE) as process:
        tid = int(process.stdout.readline())
        for _ in range(3):
            lastlap("snapshot", process.pid)
            found, named = newest_dump()
            kept = numbers(steps_of(found, tid))
            assert kept or any("wrapped each time" in reason for reason in losses(named))
            assert all(after == before + 1 for before, after in zip(kept, kept[1:]))


def test_a_thread_that_is_held_inside_a_tracepoint_has_no_false_event():
    """About one hold in thirty falls between an event's header and its fields."""
    with started(*tracer(10, "flood", "--trace-bufsz=16K"), stdout=subprocess.PIPE) as process:
        tid = int(process.stdout.readline())
        for _ in range(60):
            lastlap("snapshot", "--stop", process.pid)
            kept = numbers(steps_of(events(dump := dumps()[0]), tid))
            shutil.rmtree(dump)
            assert all(after == before + 1 for before, after in zip(kept, kept[1:]))
        assert kept


def test_a_core_gives_the_events_and_a_dead_process_says_that_they_are_gone(tmp_path):
    need("gcore")
    with started(*tracer(30, "wait"), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        run("gcore", "-o", tmp_path / "core", process.pid)
    lastlap("recover")
    assert any("DPDK" in reason for reason in losses(newest_dump()[1]))

    core = tmp_path / f"core.{process.pid}"
    lastlap("recover", "--core", core, env={"LASTLAP_REFS": "app.buffer:data=2"})
    core.unlink()
    found, named = newest_dump()
    assert numbers(steps_of(found, process.pid)) == list(range(30))
    assert named["app.buffer"][0]["fields"]["data"]["length"] == 2


def test_dpdk_still_saves_a_trace_that_was_asked_for(tmp_path):
    options = [f"--trace-dir={tmp_path}/saved"]
    run(*tracer(3, "exit", *options, linked=False), env={"LD_PRELOAD": PRELOAD})
    (metadata,) = tmp_path.glob("saved/*/metadata")
    assert "uint64_t s_text_ref_length;" in metadata.read_text()
