"""A loaded process is killed, crashed or snapshotted at random moments.

LASTLAP_KILL_RUNS=1000 makes the long run.
"""

import json
import mmap
import os
import random
import signal
import struct
import time

import pytest

from supervise.subjects import LOAD, arenas, started, state_of, wait_until
from support import PLAIN_TOOL, TOOL, dumps, events, run

RUNS = int(os.environ.get("LASTLAP_KILL_RUNS", "50"))
LETTERS = "abcdefghijklmnopqrstuvwxyz"
THREADS = 4


@pytest.fixture
def load(tmp_path):
    """The process, with the memory in which its threads note what they have committed."""
    (tmp_path / "board").write_bytes(bytes(8 * (THREADS + 1)))
    with open(tmp_path / "board", "r+b") as file, mmap.mmap(file.fileno(), 0) as board:
        with started(LOAD, file.name, env={"LASTLAP_RING": "48K"}) as process:
            yield process, board


def committed(board):
    return struct.unpack_from(f"{THREADS}Q", board)


def newest_events(dump):
    """Checks that every event is whole and follows the one before. Gives each thread's last."""
    last = [0] * THREADS
    for line in run(PLAIN_TOOL, "print", "--json", dump).stdout.splitlines():
        event = json.loads(line)
        if event["name"] != "load":
            continue
        fields = event["fields"]
        n, thread = fields["n"], fields["thread"]
        if n % 3 == 0:
            assert fields["inverse"] == 2**64 - 1 - n
        elif n % 3 == 1:
            assert fields["text"] == LETTERS[n % 26:]
        else:
            assert fields["ref"]["head"] == LETTERS[: n % 26 + 1].encode().hex()
        assert last[thread] in (0, n - 1)
        last[thread] = n
    return last


@pytest.mark.parametrize("seed", range(RUNS))
def test_each_threads_last_committed_event_survives(seed, load):
    process, board = load
    chance = random.Random(seed)
    how = chance.choice(["kill", "kill", "signal", "fault", "kill during the dump"])
    time.sleep(chance.choice([0.001, 0.03]) * chance.random())
    if how == "signal":
        process.send_signal(chance.choice([signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS]))
    elif how != "kill":
        board[8 * THREADS] = 1
    if how.startswith("kill"):
        time.sleep(0 if how == "kill" else chance.random() * 0.015)
        process.kill()
    assert process.wait(timeout=60) < 0

    run(PLAIN_TOOL, "recover")
    # Only a kill between publishing a dump and marking the arena leaves two.
    assert len(dumps()) in ((1, 2) if how == "kill during the dump" else (1,)) and not arenas()
    for dump in dumps():
        for found, noted in zip(newest_events(dump), committed(board)):
            assert found in (noted, noted + 1), how


def test_snapshots_are_consistent_while_writers_lap_the_rings(load):
    process, board = load
    seen = 0
    for _ in range(10):
        before = committed(board)
        last = newest_events(run(PLAIN_TOOL, "snapshot", process.pid).stdout.rstrip("\n"))
        assert all(found >= noted for found, noted in zip(last, before) if found)
        seen += sum(map(bool, last))
    assert seen > 10


def test_a_snapshot_is_the_same_on_one_core_and_on_several(load):
    def untimed(*wrapper):
        dump = run(*wrapper, TOOL, "snapshot", process.pid).stdout.rstrip("\n")
        found = [(event["tid"], event["fields"]) for event in events("-e", "load", dump)]
        return sorted(found, key=lambda event: (event[0], event[1]["n"]))

    process, board = load
    wait_until(lambda: min(committed(board)) > 10000)
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: {state_of(tid) for tid in os.listdir(f"/proc/{process.pid}/task")} == {"T"})
    alone = untimed("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
    assert untimed() == alone and len({tid for tid, _ in alone}) == THREADS
    assert {fields["ref"]["state"] for _, fields in alone if "ref" in fields} == {"intact"}
