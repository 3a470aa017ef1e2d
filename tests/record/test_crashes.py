"""There is a dump, however the program dies."""

import os
import re
import signal
import stat
from pathlib import Path

import pytest

from support import built, dumps, lastlap, need, run
from support.recording import SEGV, Dump, Subject, arenas, counts_up
from support.reports import functions, report

FATAL = ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"]


@pytest.mark.parametrize("name", FATAL)
def test_a_signal_sent_by_kill_is_dumped_and_then_kills(subject, name):
    number = int(getattr(signal, name))
    dump = subject.dump("die", number, status=-number)
    assert (dump.cause["signal"], dump.cause["sender"]) == (number, dump.values("last", "pid")[0])
    assert arenas() == []


@pytest.mark.parametrize(
    "way, signals",
    [("segv", {11}), ("bus", {7}), ("abort", {6}), ("divide", {8}), ("trap", {4, 5})],
)
def test_a_fault_is_dumped_and_then_kills(native, way, signals):
    if way == "divide" and os.uname().machine == "aarch64":
        pytest.skip("AArch64 does not trap on a division by zero")
    dump = native.dump("die", way, status=None)
    assert dump.cause["signal"] == -dump.result.returncode and dump.cause["signal"] in signals
    assert dump.result.stderr == f"lastlap: dump written to {dump.path}\n"


def test_the_dump_gives_the_stack_and_the_modules(subject):
    dump = subject.crash("die", "segv")
    assert dump.cause["address"] == "0x10"
    assert functions(report(dump.path)["threads"][0])[:3] == ["crash", "scenario_die", "main"]
    program = str(subject.command[-1])
    (module,) = (fields for fields in dump.fields("lastlap.module") if fields["path"] == program)
    assert f"Build ID: {module['build_id']}\n" in run("readelf", "-n", program).stdout


def test_a_static_copy_dumps_too():
    assert Subject([built("tests/record/subject_static")]).crash("die", "segv").named("last")


def test_the_other_threads_are_frozen_with_their_stacks(native):
    dump = native.crash("threads", env={"LASTLAP_RING": "64K"})
    threads = report(dump.path)["threads"]
    assert sorted(thread["comm"] for thread in threads) == ["deaf", "subject", "worker", "worker"]
    for thread in threads[1:]:
        assert "work" in functions(thread) or thread["comm"] == "deaf"
        assert counts_up([e["fields"]["i"] for e in dump.events if e["tid"] == thread["tid"]])
    assert len(dump.named("lastlap.registers")) >= 3 and dump.losses == []


def test_a_snapshot_disturbs_no_thread_and_tears_no_event(native):
    dump = native.dump("snapshot_under_load", env={"LASTLAP_RING": "256K"})
    assert counts_up(dump.values("work", "i"))
    assert len(dump.named("lastlap.thread")) == 3


@pytest.mark.parametrize("where", ["main", "worker", "own_stack"])
def test_a_stack_overflow_is_dumped(native, where):
    dump = native.crash("overflow", where)
    assert dump.named("before") and "recurse" in functions(report(dump.path)["threads"][0])


def test_a_thread_that_never_traced_is_dumped(subject):
    dump = subject.crash("untraced_thread")
    assert functions(report(dump.path)["threads"][0])[:2] == ["crash", "crash_at_once"]


def test_a_crash_inside_malloc_is_dumped(native):
    dump = native.dump("corrupt_heap", status=None, env={"LASTLAP_RING": "32K"})
    assert dump.result.returncode in (SEGV, -signal.SIGABRT)
    assert any("malloc" in (name or "") for name in functions(report(dump.path)["threads"][0]))


def test_two_threads_that_crash_at_once_share_one_dump(native):
    # On a busy machine the second may not get to run at all before it is stopped.
    for _ in range(20):
        causes = native.crash("together").named("lastlap.cause")
        if len(causes) > 1:
            break
    assert len({cause["tid"] for cause in causes}) == 2


def test_a_crash_inside_a_record_leaves_no_half_event(subject):
    dump = subject.crash("inside_record")
    assert dump.values("copy", "i") == [0, 1] and dump.losses == [("events", 1)]


@pytest.mark.parametrize("lack", ["descriptors", "address_space", "stderr"])
def test_a_starved_process_is_dumped(native, lack):
    assert native.crash("starved", lack).values("tick", "i") == list(range(50000))


def test_a_limit_on_file_size_cuts_the_dump_and_kills_nothing(native):
    dump = native.crash("starved", "file_size")
    ticks = dump.values("tick", "i")
    assert counts_up(ticks) and ticks[-1] == 49999
    assert [what for what, _ in dump.losses] == ["packets"]
    assert "incomplete dump (File too large)" in dump.result.stderr


@pytest.mark.parametrize("extent", ["start", "all"])
def test_a_wild_write_to_the_arena_does_not_stop_the_dump(native, extent):
    native.run("wild_write", extent, status=SEGV)
    dump = Dump(dumps()[0], status=None)
    assert dump.cause["address"] == "0x10" and dump.named("lastlap.stack")
    assert dump.named("before") or dump.losses


def in_private_tmpfs(folder, options, script, *arguments, **keywords):
    """Runs a shell script, in which `folder` is a tmpfs of its own."""
    need("unshare")
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("mount namespaces are not allowed here")
    folder.mkdir()
    script = f'mount -t tmpfs -o {options} none "{folder}" && {script}'
    return run("unshare", "-rm", "sh", "-c", script, *arguments, **keywords)


def test_on_a_full_disk_what_was_written_opens(native, tmp_path):
    script = '"$0" starved; cp -r "$LASTLAP_DIR" "$1"'
    copy = tmp_path / "copy"
    result = in_private_tmpfs(tmp_path / "dumps", "size=300k", script, *native.command, copy)
    dump = Dump(next(copy.iterdir()))
    assert "incomplete dump (No space left on device)" in result.stderr
    assert dump.cause["signal"] == 11 and dump.values("tick", "i")[-1] == 49999 and dump.losses


def test_on_a_read_only_disk_the_arena_stays_for_recovery(native, tmp_path):
    script = 'exec "$0" die segv'
    result = in_private_tmpfs(tmp_path / "dumps", "ro", script, *native.command, status=SEGV)
    assert "Read-only file system" in result.stderr
    lastlap("recover")
    dump = Dump(dumps()[0])
    assert dump.named("last") and "crash" in lastlap("report", dump.path).stdout


@pytest.mark.parametrize("size", ["100k", "2m"])
def test_a_full_tmpfs_does_not_stop_recording(native, tmp_path, size):
    script = 'exec "$0" starved'
    in_private_tmpfs(tmp_path / "arenas", f"size={size}", script, *native.command, status=SEGV)
    assert Dump(dumps()[0]).values("tick", "i") == list(range(50000))


def test_containers_with_equal_pids_share_the_folders(native):
    need("unshare")
    container = ["unshare", "-rpf", "--mount-proc"]
    if run(*container, "true", status=None).returncode:
        pytest.skip("pid namespaces are not allowed here")
    script = '"$@" & "$@" & wait'
    run("sh", "-c", script, "sh", *container, *native.command, "die", "segv")
    assert [Dump(path).values("last", "pid") for path in dumps()] == [[1], [1]]


def test_a_crash_loop_stays_in_quota_and_keeps_the_first_and_the_latest(native, tmp_path):
    folder = tmp_path / "dumps"
    strangers = [folder / "notes.txt", folder / "app-20200101-000000-1-abcdef/metadata"]
    for path in strangers:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("not ours")
    script = 'for i in $(seq 1000); do "$0" die segv; done'
    result = run("sh", "-c", script, *native.command, status=None, env={"LASTLAP_QUOTA": "200K"})
    written = [Path(path) for path in re.findall(r"written to (.*)", result.stderr)]
    kept = [path for path in written if path.exists()]
    assert len(written) == 1000 and kept[0] == written[0] and kept[-3:] == written[-3:]
    assert sum(file.stat().st_size for path in kept for file in path.iterdir()) <= 200 * 1024
    assert all(path.exists() for path in strangers)


def test_folders_and_files_are_private(native, tmp_path):
    native.run("killed", status=-signal.SIGKILL, umask=0)
    native.crash("die", "segv", umask=0)
    paths = list(tmp_path.rglob("*"))
    assert len(paths) > 6
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)


@pytest.mark.parametrize("folder", ["dumps", "arenas"])
def test_a_link_in_place_of_a_folder_is_not_followed(native, tmp_path, folder):
    (tmp_path / "target").mkdir()
    (tmp_path / folder).symlink_to("target")
    result = native.run("die", "segv", status=SEGV)
    assert "symbolic link" in result.stderr and not list((tmp_path / "target").iterdir())


def test_only_a_killed_process_leaves_its_arena_and_orphans_are_capped(native):
    native.run("exits")
    assert arenas() == []
    native.run("killed", status=-signal.SIGKILL)
    (first,) = arenas()
    native.run("exits")
    assert arenas() == [first]
    run("sh", "-c", 'for i in $(seq 40); do "$0" killed; done', *native.command, status=None)
    assert len(arenas()) == 33 and first not in arenas()
