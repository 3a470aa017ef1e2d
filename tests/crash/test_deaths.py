"""The dump is of the first fault, with its stack and references, whatever stands in the way."""


import errno
import os
import signal
import time
from pathlib import Path

import pytest

from supervise.subjects import arenas, finish, named, needs_root, only_dump, started
from support import PLAIN_TOOL, ROOT, TOOL, built, dumps, lastlap, need, run
from support.reports import compile_program, functions, report, report_text

SEGV, ABRT, KILL = -signal.SIGSEGV, -signal.SIGABRT, -signal.SIGKILL
DEATHS = built("tests/crash/deaths")
RUN = [PLAIN_TOOL, "run", "--"]
with_and_without_run = pytest.mark.parametrize("prefix", [[], RUN], ids=["linked", "run"])


def check_fault(state="intact"):
    """The one dump is of the fault in serve_request(). Returns its report."""
    result = report(only_dump())
    cause, thread = result["cause"], result["threads"][0]
    assert (cause["kind"], cause["signal"], cause["address"]) == ("signal", 11, "0x10")
    assert functions(thread)[:2] == ["crash", "serve_request"]
    assert len(named("lastlap.cause", only_dump())) == 1
    assert named("request", only_dump())[-1]["fields"]["text"]["state"] == state
    return result


HANDLERS = {
    "raise": SEGV,
    "kill": SEGV,
    "return": SEGV,
    "one_shot": SEGV,
    "nodefer": SEGV,
    "chain": SEGV,
    "fault": SEGV,
    "abort": ABRT,
    "probe": ABRT,
    "exit": 9,
    "_exit": 9,
}


@pytest.mark.parametrize("manner", HANDLERS)
@pytest.mark.parametrize("scenario", ["later_handler", "later_handler_on_thread"])
def test_under_run_a_handler_that_gives_up_leaves_the_first_fault(scenario, manner):
    result = run(*RUN, DEATHS, scenario, manner, status=HANDLERS[manner])
    assert result.stdout == "handled\n" and not arenas()
    check_fault()


@pytest.mark.parametrize("manner", HANDLERS)
def test_so_does_one_that_was_there_before_lap_start(manner):
    assert run(DEATHS, "earlier_handler", manner, status=HANDLERS[manner]).stdout == "handled\n"
    check_fault()


@pytest.mark.parametrize("manner", ["raise", "return", "abort", "exit"])
def test_what_a_quick_handler_records_comes_after_the_crash(manner):
    options = ["--record", "io", "--", DEATHS, "later_handler", manner]
    lastlap("run", *options, status=HANDLERS[manner])
    (cause,) = named("lastlap.cause", only_dump())
    assert cause["time_ns"] < named("io.write", only_dump())[-1]["time_ns"]


@pytest.mark.parametrize("manner, status", [("bare_exit", 9), ("sigkill", KILL)])
@with_and_without_run
def test_a_fault_that_only_recover_can_save_is_a_crash_at_its_own_time(prefix, manner, status):
    run(*prefix, DEATHS, "earlier_handler", manner, status=status)
    ended_ns = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    lastlap("recover")
    check_fault(state="gone")
    (request,), (cause,) = named("request", only_dump()), named("lastlap.cause", only_dump())
    assert request["time_ns"] - 10**6 < cause["time_ns"] < ended_ns
    assert "crashed with SIGSEGV" in report_text(only_dump())


@pytest.mark.parametrize(
    "end, status, cause",
    [("fault", SEGV, ("signal", 11)), ("abort", ABRT, ("signal", 6)), ("exit", 3, None)],
)
@pytest.mark.parametrize("build", ["linked", "run", "static"])
def test_a_fault_that_was_survived_is_forgotten(static_deaths, build, end, status, cause):
    command = {"linked": [DEATHS], "run": [*RUN, DEATHS], "static": [static_deaths]}[build]
    run(*command, "after_a_probe", end, status=status)
    causes = [event["fields"] for dump in dumps() for event in named("lastlap.cause", dump)]
    assert [(each["kind"], each["signal"]) for each in causes] == ([cause] if cause else [])
    assert not arenas() and all(named("survived", dump) for dump in dumps())


def test_nor_is_it_blamed_for_a_kill():
    run(*RUN, DEATHS, "after_a_probe", "sigkill", status=KILL)
    assert report(only_dump())["cause"]["kind"] == "killed"


@pytest.fixture(scope="module")
def static_deaths(tmp_path_factory):
    sources = [ROOT / "tests/crash/deaths.c", ROOT / "tests/record/subject.c"]
    return compile_program(tmp_path_factory.mktemp("static") / "deaths", "-static", *sources)


@pytest.mark.parametrize("when", ["inherited", "before_start", "after_event", "untraced"])
@with_and_without_run
def test_a_thread_that_blocks_every_signal_is_dumped(prefix, when):
    run(*prefix, DEATHS, "blocked", when, status=SEGV)
    assert functions(report(only_dump())["threads"][0])[0] == "crash"


def test_in_a_static_program_too_once_it_has_traced(static_deaths):
    run(static_deaths, "blocked", "inherited", status=SEGV)
    check_fault()


def test_so_is_a_fault_in_a_handler_that_blocks_every_signal():
    run(*RUN, DEATHS, "blocked", "in_handler", status=SEGV)
    assert "scenario_blocked" in functions(check_fault()["threads"][0])


@pytest.mark.parametrize("lack", ["descriptors", "address_space", "mappings"])
def test_a_dump_needs_only_what_was_set_aside(lack):
    run(DEATHS, "exhausted", lack, status=SEGV)
    check_fault()


@needs_root
@pytest.mark.parametrize("way", ["setuid", "chroot", "both"])
@with_and_without_run
def test_a_daemon_that_confines_itself_is_dumped_in_its_own_folder(tmp_path, prefix, way):
    (tmp_path / "jail").mkdir()
    jail = "" if way == "setuid" else tmp_path / "jail"
    env = {"STAY_ROOT": 1} if way == "chroot" else {}
    result = run(*prefix, DEATHS, "confined", jail, status=SEGV, env=env)
    assert f"written to {only_dump()}\n" in result.stderr
    assert "idle" in functions(check_fault()["threads"][1])
    assert list(only_dump().parent.iterdir()) == [only_dump()]
    assert not list((tmp_path / "jail").iterdir())


@needs_root
def test_folders_that_were_set_aside_do_not_pile_up(tmp_path):
    for _ in range(3):
        run(DEATHS, "confined", env={"SURVIVE": 1})
    assert len(list((tmp_path / "dumps").iterdir())) == 1 and not dumps()


def test_a_forked_worker_can_be_snapshotted_before_any_event_and_its_crash_is_dumped():
    with started(TOOL, "run", DEATHS, "worker") as process:
        lastlap("snapshot", process.subject)
        assert finish(process) == 0
    snapshot, crash = map(report, dumps())
    assert snapshot["cause"]["kind"] == "snapshot"
    assert functions(crash["threads"][0])[:2] == ["crash", "scenario_worker"]
    assert named("lastlap.cause", dumps()[1])[0]["pid"] == process.subject and not arenas()


@pytest.mark.parametrize("end, signals", [("sigkill", [9]), ("sigterm", []), ("bare_exit", [])])
def test_a_forked_worker_is_recovered_only_if_it_was_killed(end, signals):
    with started(TOOL, "run", DEATHS, "worker", end) as process:
        assert finish(process) == 0
    assert [report(dump)["cause"]["signal"] for dump in dumps()] == signals and not arenas()


@needs_root
@pytest.mark.parametrize("env", [{}, {"LASTLAP_MEMORY_ALWAYS": 1}])
def test_a_worker_that_is_not_dumpable_has_a_stack_only_on_request(env):
    with started(TOOL, "run", DEATHS, "worker", "undumpable", env=env) as process:
        assert finish(process) == 0
    assert ("scenario_worker" in functions(report(only_dump())["threads"][0])) == bool(env)
    assert ("LASTLAP_MEMORY_ALWAYS" in report_text(only_dump())) != bool(env)


def test_a_process_whose_main_thread_has_ended_is_dumped_whole():
    with started(DEATHS, "main_exits") as process:
        snapshot = Path(lastlap("snapshot", "--stop", process.subject).stdout.rstrip("\n"))
        assert "outlive_main" in report_text(snapshot)
        snapshot.rename(snapshot.parent / ".seen")
        assert finish(process) == SEGV
    check_fault()


def test_children_that_exec_or_exit_neither_look_killed_nor_evict_a_victim():
    run(DEATHS, "victim_among_many")
    lastlap("recover")
    assert [event["fields"]["i"] for event in named("child", only_dump())] == [0]


def test_the_failing_threads_errno_is_kept():
    run(*RUN, DEATHS, "later_handler", "abort", status=ABRT)
    assert report(only_dump())["threads"][0]["errno"] == errno.EDOM


@pytest.mark.parametrize(
    "how, words",
    [("assert", 'Assertion `!is(argument, "assert")\' failed.'), ("double_free", "double free")],
)
@pytest.mark.parametrize("build", ["linked", "static", "handed over"])
def test_what_libc_said_is_the_message(static_deaths, build, how, words):
    if build == "handed over" and os.geteuid():
        pytest.skip("only root can become another user")
    command = {"linked": [DEATHS], "static": [static_deaths], "handed over": [*RUN, DEATHS]}[build]
    env = {"AS_NOBODY": 1} if build == "handed over" else {}
    said = run(*command, "last_words", how, status=ABRT, env=env).stderr.splitlines()[0]
    assert words in said and report(only_dump())["cause"]["message"] == said


def test_a_plain_abort_has_no_message():
    run(DEATHS, "last_words", status=ABRT)
    assert not report(only_dump())["cause"]["message"]


@pytest.mark.parametrize("when", ["before", "after"])
def test_mlockall_has_the_whole_of_its_limit_but_an_eighth(when):
    need("setpriv")
    drop = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    if run(*drop, "sh", "-c", "ulimit -l 8192", status=None).returncode:
        pytest.skip("8 MiB may not be locked here")
    assert run(*drop, DEATHS, "locks_memory", when, status=SEGV).stdout == "locked\n"
    check_fault()
    assert len(named("up", only_dump())) == 8
    # One thread's ring is mapped while the program maps the next thread's stack.
    for _ in range(40):
        assert run(*drop, DEATHS, "locks_memory", when, status=SEGV).stdout == "locked\n"


def test_arenas_leave_three_quarters_of_a_tmpfs_to_the_program(tmp_path):
    need("unshare")
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("mount namespaces are not allowed here")
    (tmp_path / "arenas").mkdir()
    script = 'mount -t tmpfs -o size=16M none "$1" && exec "$0" shares_tmpfs "$1/own"'
    run("unshare", "-rm", "sh", "-c", script, DEATHS, tmp_path / "arenas", status=SEGV)
    check_fault()
    assert len(named("up", only_dump())) == 24
