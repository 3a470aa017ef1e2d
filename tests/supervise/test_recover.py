"""recover, from arenas and from cores."""

import os
import random
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from supervise.subjects import (
    PLAIN,
    SUBJECT,
    arenas,
    cause,
    contents,
    named,
    only_dump,
    sample,
    started,
)
from support import TOOL, dumps, lastlap, need, run
from support.reports import report_text


def killed(*steps):
    before = set(arenas())
    run(SUBJECT, "start", "trace", *steps, "die", status=-signal.SIGKILL)
    (arena,) = set(arenas()) - before
    return arena


def test_a_killed_process_keeps_its_events_and_heads_once():
    killed()
    with started(SUBJECT, "start", "ready", "serve"):
        assert lastlap("recover").stdout == f"{only_dump()}\n"
        assert len(arenas()) == 1
        assert "nothing to recover" in lastlap("recover").stderr
    checked = sample(only_dump())["checked"]
    assert (checked["state"], checked["head"]) == ("gone", "6d" * 64)
    assert cause(only_dump())["kind"] == "killed"


def test_a_crash_that_was_dumped_is_not_recovered_again():
    run(SUBJECT, "start", "trace", "crash", status=-signal.SIGSEGV)
    assert lastlap("recover").stdout == ""


def test_arenas_are_named_by_pid_file_or_folder(tmp_path):
    with started(SUBJECT, "start", "ready", "serve") as process:
        assert "has ended" in lastlap("recover", process.pid, status=1).stderr
    first, second = killed(), killed()
    assert f"-{process.pid}-" in lastlap("recover", process.pid).stdout
    lastlap("recover", "--keep", second)
    lastlap("recover", first.name, cwd=first.parent)
    assert arenas() == [second]
    lastlap("recover", second.parent, env={"LASTLAP_ARENA_DIR": tmp_path / "other"})
    assert (len(dumps()), arenas()) == (4, [])


def test_a_file_that_is_no_arena_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    assert "notes.txt" in lastlap("recover", tmp_path / "notes.txt", status=1).stderr
    assert "missing" in lastlap("recover", tmp_path / "missing", status=1).stderr
    assert "notes.txt" in lastlap("recover", "--core", tmp_path / "notes.txt", status=1).stderr
    assert (tmp_path / "notes.txt").read_text() == "precious" and not dumps()


def test_the_arena_stays_if_the_dump_cannot_be_written():
    arena = killed()
    assert "cannot write" in lastlap("recover", "-o", "/dev/null/x", status=1).stderr
    assert arenas() == [arena]


def test_racing_recoveries_dump_each_arena_once():
    for _ in range(6):
        killed()
    racers = [subprocess.Popen([TOOL, "recover"]) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert (len(dumps()), arenas()) == (6, [])


def test_an_arena_of_a_later_version_is_refused_and_kept():
    arena = killed()
    magic = b"lastlap arena\n\0\0"
    arena.write_bytes(arena.read_bytes().replace(magic + b"\2", magic + b"\3"))
    assert "later lastlap" in lastlap("recover", arena, status=1).stderr
    assert arenas() == [arena]


def fillers(dump):
    return [e["fields"]["i"] for e in named("filler", dump)]


@pytest.mark.parametrize("seed", range(8))
def test_an_overwritten_arena_gives_what_is_left(seed, monkeypatch):
    monkeypatch.setenv("LASTLAP_RING", "128K")
    chance = random.Random(seed)
    arena = killed("late")
    data = bytearray(arena.read_bytes())
    ring_end = len(data) - 64 * 1024  # The packets of rare events follow.
    ring = ring_end - 128 * 1024
    # The header, two places in the ring, and some anywhere but among the schemas in use.
    schemas = data.index(b"filler")
    places = [0, *(chance.randrange(ring, ring_end - 512) for _ in range(2))]
    places += [
        p
        for p in chance.sample(range(ring - 512), 40)
        if abs(p - schemas) > 1024 and not data[p:p + 512].strip(b"\0")
    ]
    for place in places:
        data[place:place + 512] = chance.randbytes(512)
    arena.write_bytes(data)
    assert lastlap("recover", status=None).returncode in (0, 3)
    left = [i for i in fillers(only_dump()) if 180000 < i < 200000]
    assert len(left) > 4000 and left == sorted(set(left))
    assert named("lastlap.lost", only_dump())


@pytest.mark.parametrize("size", [0, 100, 70000, None])
def test_an_arena_of_pure_noise_still_gives_a_dump_that_opens(size):
    need("babeltrace2")
    arena = killed()
    arena.write_bytes(random.Random(1).randbytes(arena.stat().st_size if size is None else size))
    assert "overwritten" in lastlap("recover", status=3).stderr
    assert cause(only_dump())["kind"] == "killed"
    run("babeltrace2", only_dump())


def gdb_core(folder, *command, env=None):
    need("gdb")
    steps = ["-ex", "run", "-ex", "gcore core", "-ex", "kill"]
    run("gdb", "-nx", "-batch", *steps, "--args", *command, cwd=folder, env=env)
    return folder / "core"


def kernel_core(folder, *command, env=None):
    pattern = Path("/proc/sys/kernel/core_pattern").read_text()
    limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    if not pattern.startswith("core") or limit == 0:
        pytest.skip("this machine does not write cores into the working folder")

    def allow():
        resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))

    run(*command, cwd=folder, env=env, preexec_fn=allow, status=-signal.SIGSEGV)
    return next(folder.glob("core*"))


@pytest.mark.parametrize("make_core", [gdb_core, kernel_core])
@pytest.mark.parametrize("arena_dir", [None, "/dev/null/x"], ids=["file", "anonymous"])
def test_a_core_gives_rings_references_and_stacks(tmp_path, make_core, arena_dir):
    env = {"LASTLAP_ARENA_DIR": arena_dir or os.environ["LASTLAP_ARENA_DIR"], "TOKEN": "hunter2"}
    core = make_core(tmp_path, SUBJECT, "start_bare", "trace", "crash", env=env)
    lastlap("recover", "--core", core, "--refs", "sample:pointer=2")
    dump = only_dump()
    fields = sample(dump)
    assert (fields["checked"]["state"], fields["pointer"]["bytes"]) == ("intact", "6d6d")
    assert fields["key"]["state"] == "omitted"
    # gdb marks every segment readable.
    assert make_core is gdb_core or fields["edge"]["state"] == "unreadable"
    assert cause(dump)["signal"] == signal.SIGSEGV
    assert "crash at " in report_text(dump) and b"hunter2" not in contents(dump)


@pytest.mark.parametrize("make_core", [gdb_core, kernel_core])
def test_the_core_of_a_program_that_did_not_record_gives_stacks(tmp_path, make_core):
    core = make_core(tmp_path, PLAIN, "fault", env={"TOKEN": "hunter2"})
    assert "no rings" in lastlap("recover", "--core", core).stderr
    assert "main at " in report_text(only_dump()) and b"hunter2" not in contents(only_dump())
