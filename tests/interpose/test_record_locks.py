"""`run --record locks`, and deadlocks with and without it."""

import errno

import pytest

from support import dumps, lastlap
from support.recorded import (
    PROGRAMS,
    blocked_threads,
    calls,
    crash,
    need_to_attach,
    running,
    supervised,
    wait_until,
)
from support.reports import report, report_text

LOCKER = PROGRAMS / "locker"


def snapshot(process, blocked, *options):
    """Once that many threads wait for a lock. Until then one may be in the barrier, a futex too."""
    need_to_attach()
    pid = int(process.stdout.readline())

    def take():
        wait_until(lambda: blocked_threads(pid) == blocked)
        found = report(lastlap("snapshot", *options, pid).stdout.strip())
        return sum(thread["wait"] is not None for thread in found["threads"]) == blocked and found

    return pid, wait_until(take)


def cycle(found):
    return sorted((wait["kind"], wait["lock_name"] or "") for wait in found["deadlock"])


def test_only_a_contended_lock_is_recorded():
    made = calls(crash("locks", "locker", "contended"), "lock.*")
    ends = {(call["name"], call["function"]): call for call in made if "result" in call}
    assert len(made) == 2 * len(ends) == 6

    timed, written = ends["lock.mutex", "contended"], ends["lock.write", "contended"]
    waited = ends["lock.mutex", "audit"]
    assert timed["result"] == written["result"] == errno.ETIMEDOUT and waited["result"] == 0
    assert (timed["owner"], written["owner"], waited["owner"]) == (waited["tid"], 0, timed["tid"])
    assert waited["waited_ns"] >= 2_000_000


@pytest.mark.parametrize(
    "scenario, waits",
    [
        ("mutexes", [("mutex", "accounts"), ("mutex", "journal")]),
        ("robust", [("mutex", "accounts"), ("mutex", "journal")]),
        ("itself", [("mutex", "accounts")]),
        ("joined", [("join", ""), ("mutex", "accounts")]),
        ("read_after_write", [("mutex", "accounts"), ("read", "table")]),
        ("write_after_write", [("mutex", "accounts"), ("write", "table")]),
    ],
)
def test_a_snapshot_of_any_process_shows_its_deadlock(scenario, waits):
    with running(LOCKER, scenario) as process:
        _, found = snapshot(process, len(waits))
    assert found["cause"]["diagnosis"] == "deadlock" and cycle(found) == waits
    tids = [wait["tid"] for wait in found["deadlock"]]
    assert [wait["owner"] for wait in found["deadlock"]] == tids[1:] + tids[:1]


def test_a_long_wait_is_no_deadlock():
    with running(LOCKER, "merely_slow") as process:
        pid, found = snapshot(process, 1, "--stop")
    assert found["cause"]["diagnosis"] is None and found["deadlock"] is None
    assert [thread["wait"]["owner"] for thread in found["threads"] if thread["wait"]] == [pid]


@pytest.mark.parametrize("scenario", ["mutexes", "write_after_read"])
def test_a_deadlock_is_a_hang_without_heartbeats(scenario):
    with supervised("--record", "locks", "--hang", "100ms", LOCKER, scenario):
        (dump,) = wait_until(dumps)
    found = report(dump)
    assert (found["cause"]["kind"], found["cause"]["diagnosis"]) == ("hang", "deadlock")
    assert len(found["deadlock"]) == 2
    assert all(wait["waited_ns"] for wait in found["deadlock"])
    if scenario == "mutexes":
        section = report_text(dump).split("Deadlock: 2 threads wait for each other")[1]
        assert "for mutex journal" in section and "in   audit at" in section
    else:
        assert cycle(found) == [("mutex", "accounts"), ("write", "table")]
