"""Rare events outlive floods, batches share a reading of the clock, and arenas grow as needed."""

import json
import signal
import tempfile
from collections import defaultdict

import pytest

from support import built, dumps, events, lastlap, need, run
from support.recording import arenas

FLOODS = "tests/record/floods"


def play(*arguments, status=0, **settings):
    env = {f"LASTLAP_{name.upper()}": value for name, value in settings.items()}
    return run(built(FLOODS), *arguments, env=env, status=status).stdout


def by_name(*options, dump=None):
    found = defaultdict(list)
    for event in events(*options, dump or dumps()[0]):
        found[event["name"]].append(event)
    assert not found["lastlap.lost"]
    return found


def values(found, field):
    return [event["fields"][field] for event in found]


def is_suffix(numbers, total, at_least):
    return len(numbers) >= min(at_least, total) and numbers == list(range(total))[-len(numbers) :]


def report():
    return json.loads(lastlap("report", "--json", dumps()[0]).stdout)


@pytest.mark.parametrize("seed, ring", enumerate(["32K", "48K", "128K", "128K", "512K", "1M"]))
def test_every_kind_keeps_its_last_hundred_whichever_floods(seed, ring):
    totals = map(int, play("changing_flood", seed, ring=ring, rare="160K").split())
    found = by_name()
    for kind, total in enumerate(totals):
        kept = found[f"kind.{kind}"]
        assert is_suffix(values(kept, "n"), total, 100), f"kind {kind}"
        if kind >= 9:
            assert [event["extra"]["twice"] for event in kept] == [2 * n for n in values(kept, "n")]


def test_rare_events_outlive_a_hundred_million_and_the_report_says_so():
    play("hundred_million", ring="128K", status=-signal.SIGSEGV)
    found = by_name()
    assert is_suffix(values(found["kind.0"], "n"), 150, 100)
    assert is_suffix(values(found["kind.9"], "n"), 200, 100)
    times = [event["time_ns"] for event in found["kind.0"] + found["kind.9"]]
    assert times == sorted(times) and len(set(times)) > 150

    thread = report()["threads"][0]
    assert times[-1] < thread["complete_from_ns"]
    assert thread["history"]["events"] + sum(e["count"] for e in thread["earlier"]) == sum(
        len(found[name]) for name in ("flood", "kind.0", "kind.9")
    )
    assert {e["name"]: e["count"] for e in thread["earlier"]} == {
        name: len(found[name]) for name in ("kind.0", "kind.9")
    }
    assert "before that only kind.0, kind.9" in lastlap("report", dumps()[0]).stdout
    assert "Before that it has only" in lastlap("report", "--full", dumps()[0]).stdout
    need("babeltrace2")
    assert run("babeltrace2", dumps()[0]).stdout.count("kind.9") == len(found["kind.9"])


def test_an_event_is_rare_for_each_thread_by_itself_and_survives_a_kill():
    tid = int(play("rare_on_one_thread", ring="64K", status=-signal.SIGKILL))
    lastlap("recover")
    own = [event for event in by_name()["kind.0"] if event["tid"] == tid]
    assert values(own, "n") == [200000, 200001, 200002]


def test_rare_events_can_be_left_to_the_flood():
    tid = int(play("rare_on_one_thread", ring="64K", rare="0", status=-signal.SIGKILL))
    lastlap("recover")
    assert tid not in {event["tid"] for event in by_name()["kind.0"]}


def test_a_span_keeps_both_ends_or_neither_and_a_call_neither():
    play("spans", ring="64K")
    found = by_name()
    begins = [event for event in found["reload"] if event["span"] == "begin"]
    assert is_suffix(values(begins, "i"), 300, 100)
    assert [event["span"] for event in found["reload"][-200:]] == ["begin", "end"] * 100
    assert not any("odd" in event["fields"] for event in found["request"])
    assert not found["call.f"]


def test_when_room_is_short_each_kind_keeps_its_newest():
    play("crowded", ring="256K")
    found = by_name()
    assert values(found["kind.0"], "n") == [0]
    for kind in range(300):
        assert is_suffix(values(found[f"many.{kind}"], "n"), 150, 2)
    assert len(found["large"]) < 100


def test_a_lane_is_not_overwritten_by_a_flood_in_another():
    play("lane", ring="64K")
    assert values(by_name()["matched"], "n") == list(range(1000))


def test_a_batch_reads_back_as_bursts_with_a_time_of_its_own():
    play("each")
    found = by_name()
    batch = found["batch"]
    assert not found["none"] and all(event["burst"] for event in batch)
    assert [tuple(event["fields"].values()) for event in batch] == list(
        enumerate(["abc", "bc", "c"])
    ) * 2
    times = [event["time_ns"] for event in batch]
    assert len(set(times[:3])) == len(set(times[3:])) == 1 and times[3] - times[0] > 1500000
    assert batch[-1]["extra"] == {"last": True}
    assert values(found["long"], "i") == list(range(30000))


def test_a_batch_loses_nothing_to_a_handler_a_jump_or_a_crash():
    play("each_disturbed", status=-signal.SIGSEGV)
    found = by_name()
    assert values(found["first"], "i") == list(range(500))
    assert values(found["second"], "i") == list(range(700))
    assert len(found["inner"]) == len(found["handler"]) == 1


def test_a_prepared_thread_takes_no_page_faults():
    # On a disk, a page faults again each time that it has been written back.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        unprepared, prepared = map(int, play("prepared", arena_dir=folder).split())
    # The kernel may move a page at any time, which then faults once.
    assert prepared < 10 and prepared < unprepared


def test_rings_are_made_ahead_for_new_threads_but_only_a_few():
    play("spares")
    assert values(by_name()["kind.0"], "n") == [0, 1]


def test_a_ring_goes_on_in_private_memory_when_its_tmpfs_fills(tmp_path):
    need("unshare")
    script = 'mount -t tmpfs -o size=8M none "$0" || exit 77; exec "$1" full_tmpfs "$0/filler"'
    (tmp_path / "small").mkdir()
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("no mount namespace can be made")
    command = ["unshare", "-rm", "sh", "-c", script, tmp_path / "small", built(FLOODS)]
    result = run(*command, env={"LASTLAP_ARENA_DIR": tmp_path / "small/arenas"}, status=None)
    if result.returncode == 77:
        pytest.skip("no tmpfs can be mounted")
    assert (result.returncode, "no arena" in result.stderr) == (0, False)
    found = by_name()
    assert is_suffix(values(found["flood"], "i"), 210000, 70000)
    assert values(found["kind.9"], "n") == [0]


def test_the_stated_number_of_call_sites_fits_and_a_child_inherits_them():
    play("many_sites", 16375)
    parent, child = sorted((by_name(dump=dump) for dump in dumps()), key=len, reverse=True)
    assert sum(name.startswith("subsystem.") for name in parent) == 16375
    assert values(parent["kind.0"], "n") == [0] and values(child["kind.0"], "n") == [1, 2, 3]


def test_the_smallest_ring_takes_an_arena_of_256_kib():
    play("rare_on_one_thread", ring="32K", events="flood", status=-signal.SIGKILL)
    (arena,) = arenas()
    assert arena.stat().st_size <= 256 << 10
