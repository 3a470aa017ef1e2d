"""snapshot, ps, enable and disable, on running processes."""

import json
import os
import re
import signal
import stat
from pathlib import Path

import pytest

from supervise.subjects import (
    DENY,
    SUBJECT,
    arenas,
    cause,
    contents,
    finish,
    named,
    only_dump,
    request,
    sample,
    started,
    state_of,
    wait_until,
)
from support import TOOL, dumps, events, lastlap, need, run
from support.reports import report_text


def serving(steps="start trace", **options):
    return started(SUBJECT, *steps.split(), "ready", "serve", **options)


def snapshot(process, *options):
    return Path(lastlap("snapshot", *options, process.subject).stdout.rstrip("\n"))


@pytest.mark.parametrize("wrapper", [[], [DENY]], ids=["batched", "process_vm_readv denied"])
def test_a_snapshot_has_references_and_leaves_the_process_alone(wrapper):
    with serving(env={"TOKEN": "hunter2-hunter2"}) as process:
        wait_until(lambda: state_of(process.pid) == "S")
        # LeakSanitizer needs ptrace.
        options = {"ASAN_OPTIONS": "detect_leaks=0"} if wrapper else {}
        run(*wrapper, TOOL, "snapshot", "--reason", "why not", process.pid, env=options)
        request(process)
        assert finish(process) == 0
    dump = only_dump()
    fields = sample(dump)
    assert (cause(dump)["kind"], cause(dump)["reason"]) == ("snapshot", "why not")
    assert [
        (fields[name]["state"], fields[name].get("bytes") or "") for name in list(fields)[:5]
    ] == [
        ("intact", "6d" * 100),
        ("unreadable", ""),
        ("unreadable", "6d" * 4),
        ("omitted", ""),
        ("unverified", "6d6d"),
    ]
    assert re.search(r"in epoll_p?wait < serve < main", report_text(dump))
    assert b"hunter2" not in contents(dump) and b"k" * 32 not in contents(dump)
    assert {stat.S_IMODE(path.stat().st_mode) for path in dump.iterdir()} == {0o600}
    assert stat.S_IMODE(dump.stat().st_mode) == 0o700


def test_babeltrace2_reads_a_snapshot():
    need("babeltrace2")
    with serving() as process:
        assert "sample: " in run("babeltrace2", snapshot(process)).stdout


def test_stop_gets_the_stack_of_a_running_thread():
    with serving("start spin") as process:
        wait_until(lambda: "spin_with_the_lock" in report_text(snapshot(process, "--stop")))


def test_a_hold_makes_no_system_call_fail():
    with serving("start wait_in_many_ways") as process:
        tasks = Path(f"/proc/{process.pid}/task")
        for _ in range(3):
            wait_until(lambda: {state_of(task.name) for task in tasks.iterdir()} == {"S"})
            snapshot(process, "--stop")
        request(process)
        assert finish(process) == 0


def test_a_stopped_process_stays_stopped():
    with serving() as process:
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(process.pid) == "T")
        assert sample(snapshot(process, "--stop"))["checked"]["state"] == "intact"
        wait_until(lambda: state_of(process.pid) == "T")


def test_refs_makes_a_pointer_a_reference():
    with serving() as process:
        assert (
            sample(snapshot(process, "--refs", "sam*:pointer=size"))["pointer"]["bytes"] == "6d6d6d"
        )
        assert "--refs" in lastlap("snapshot", "--refs", "sample", process.pid, status=2).stderr


@pytest.mark.parametrize("start, state", [("start", "omitted"), ("start_always", "intact")])
def test_an_undumpable_process_gives_memory_only_if_it_says_so(start, state):
    if os.geteuid() != 0 and state == "intact":
        pytest.skip("only root may read an undumpable process")
    with serving(f"{start} trace undumpable") as process:
        dump = snapshot(process)
    assert sample(dump)["checked"]["state"] == state
    assert (b"m" * 64 in contents(dump)) == (state == "intact")


@pytest.mark.parametrize("how", ["anonymous", "removed"])
def test_an_arena_without_a_file_is_read_from_memory(how):
    with serving(env={"LASTLAP_ARENA_DIR": "/dev/null/x"} if how == "anonymous" else {}) as process:
        for arena in arenas():
            arena.unlink()
        assert sample(snapshot(process))["checked"]["state"] == "intact"
        assert "no arena file" in lastlap("enable", process.pid, "*", status=1).stderr


def test_a_process_is_found_whatever_its_arena_folder(tmp_path):
    with serving(env={"LASTLAP_ARENA_DIR": tmp_path / "é else where"}) as process:
        assert sample(snapshot(process))["size"] == 3
        lastlap("disable", process.pid, "sample")


def test_a_forked_child_is_not_given_its_parents_history():
    with serving("start trace child") as process:
        assert not named("sample", snapshot(process))
        request(process)
        dump = snapshot(process)
        finish(process)
    assert named("net.rx", dump) and not named("sample", dump)


def test_the_dump_goes_where_the_option_the_environment_or_the_program_says(tmp_path, monkeypatch):
    with serving(env={"LASTLAP_DIR": tmp_path / "its own"}) as process:
        assert snapshot(process, "-o", tmp_path / "option").parent.name == "option"
        assert snapshot(process).parent.name == "dumps"
        monkeypatch.delenv("LASTLAP_DIR")
        assert snapshot(process).parent.name == "its own"
        assert (
            "/dev/null/x" in lastlap("snapshot", "-o", "/dev/null/x", process.pid, status=1).stderr
        )


@pytest.mark.parametrize("command", [["snapshot"], ["tail"], ["ps"], ["enable", "*"]])
def test_a_wrong_pid_is_explained(command):
    def said(pid, status):
        return lastlap(command[0], pid, *command[1:], status=status).stderr

    if command != ["snapshot"]:
        assert "not recording" in said(os.getpid(), 1)
    assert "no process" in said(2**31 - 1, 1)
    assert "not a process id" in said("nginx", 2)
    assert not dumps()


def test_ps_tells_the_living_from_the_dead():
    assert len(lastlap("ps").stdout.splitlines()) == 1
    with serving() as living, serving() as dead:
        dead.kill()
        dead.wait()
        rows = [json.loads(line) for line in lastlap("ps", "--json").stdout.splitlines()]
        assert {(row["pid"], row["state"], row["program"]) for row in rows} == {
            (living.pid, "running", "subject"),
            (dead.pid, "dead", "subject"),
        }
        assert lastlap("ps", "--pids").stdout == f"{living.pid}\n"
        assert f" {dead.pid} " in lastlap("ps").stdout


def test_events_are_switched_at_once_and_for_sites_not_yet_reached():
    with serving("start") as process:
        request(process)
        assert lastlap("disable", process.pid, "net.*").stdout == "net.*: 1 event off\n"
        assert lastlap("ps", process.pid).stdout == "on   db.write\noff  net.rx\n"
        request(process)
        lastlap("enable", process.pid, "net.rx")
        assert "no event yet" in lastlap("disable", process.pid, "typo", "db.*").stderr
        request(process)
        assert "bytes" in lastlap("enable", process.pid, "x" * 5000, status=1).stderr
        recorded = [e for e in events(snapshot(process)) if "n" in e["fields"]]
    assert [(e["name"], e["fields"]["n"]) for e in recorded] == [
        ("net.rx", 0),
        ("db.write", 0),
        ("db.write", 1),
        ("net.rx", 2),
    ]
