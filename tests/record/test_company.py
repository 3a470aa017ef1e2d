"""Living with other signal handlers, with forks, and with libraries that come and go."""

import signal
import time

import pytest

from support import built, dumps, lastlap
from support.recording import SEGV, Dump, Subject, arenas


@pytest.mark.parametrize("order", ["before", "after", "jumps"])
def test_a_handler_that_recovers_causes_no_dump(subject, order):
    """The scenario checks that, and then has a fault that the handler does not mend."""
    dump = subject.crash("recovering", order)
    assert dump.result.stdout == "went on\n" and dump.cause["address"] == "0x10"
    assert dump.values("recovered", "round") == list(range(100))


@pytest.mark.parametrize(
    "manner, status",
    [
        ("raise", SEGV),
        ("return", SEGV),
        ("one_shot", SEGV),
        ("later_raises", SEGV),
        ("own", SEGV),
        ("own_and_ours", SEGV),
        ("abort", -signal.SIGABRT),
        ("exit", 9),
        ("_exit", 9),
    ],
)
def test_another_crash_reporter_still_runs(native, manner, status):
    dump = native.dump("reporter", manner, status=status)
    assert dump.result.stdout == "reported\n" and dump.named("last")
    assert dump.cause["signal"] == signal.SIGSEGV
    assert manner == "later_raises" or manner == "own_and_ours" or dump.cause["address"] == "0x10"
    lastlap("recover")
    assert len(dumps()) == 1


def test_a_later_reporter_goes_on_after_calling_ours(native):
    assert native.crash("reporter", "later_calls").result.stdout == "reported\nand went on\n"


def test_a_reporter_that_never_returns_leaves_the_crash_to_recover(native):
    native.run("reporter", "bare_exit", status=9)
    lastlap("recover")
    dump = Dump(dumps()[0])
    assert [cause["signal"] for cause in dump.fields("lastlap.cause")] == [signal.SIGSEGV]
    assert "scenario_reporter" in lastlap("report", dump.path).stdout


def test_opting_out_installs_no_handler(native):
    native.run("reporter", "opt_out", status=SEGV)
    native.run("die", "segv", status=SEGV, env={"LASTLAP_HANDLER": "0"})
    assert dumps() == []


def test_a_switch_that_is_neither_0_nor_1_is_named_and_changes_nothing(native):
    names = [f"LASTLAP_{name}" for name in ("HANDLER", "SYNC", "MEMORY_ALWAYS", "DUMP_ON_FAILURE")]
    said = native.run("die", "segv", status=SEGV, env=dict.fromkeys(names, "no")).stderr
    assert all(f"{name}: 'no' is neither 0 nor 1; ignored" in said for name in names)
    assert len(dumps()) == 1


def test_an_ignored_signal_stays_ignored(native):
    native.run("ignored")
    assert dumps() == []


def test_recording_adds_no_thread(native):
    assert native.dump("alone").named("event")


@pytest.mark.parametrize("way", ["libc", "raw", "threads", "busy"])
@pytest.mark.parametrize("arena", ["file", "anonymous"])
def test_each_process_has_its_own_history(native, way, arena):
    anonymous = {"LASTLAP_ARENA_DIR": "/dev/null/none"} if arena == "anonymous" else {}
    native.run("forks", way, env={"LASTLAP_RING": "32K", **anonymous})
    *children, parent = map(Dump, dumps())
    assert len(children) == 5 and arenas() == []
    for dump in (*children, parent):
        assert set(dump.values("mark", "pid")) == {dump.all[0]["pid"]}
    for child in children:
        assert child.values("mark", "who") == ["child"] * (12 if way == "threads" else 3)
    assert parent.values("mark", "who").count("parent") == 6


def test_children_that_exec_or_exit_leave_the_parents_arena_alone(native):
    native.run("execs", status=-signal.SIGKILL)
    assert len(arenas()) == 1
    lastlap("recover")
    assert Dump(dumps()[0]).values("mark", "who") == ["parent"] * 3


@pytest.mark.parametrize("end", ["crash", "kill"])
def test_a_daemon_may_close_every_descriptor(native, end):
    native.run("daemon", end)
    # Its output is closed a moment before its arena is free.
    for _ in range(100):
        if lastlap("recover") and dumps():
            break
        time.sleep(0.05)
    assert Dump(dumps()[0]).values("mark", "who") == ["daemon"] * 3 + ["thread"] * 3


def plugins(*names):
    return ":".join(str(built(f"tests/record/lib{name}.so")) for name in names)


def test_a_closed_library_and_its_successor_keep_their_own_symbols(native):
    dump = native.crash("plugins", plugins("first", "other", "first"))
    if len(set(dump.result.stdout.split())) > 1:
        pytest.skip("the loader did not reuse the address")
    traced = [event for event in dump.events if event["name"].startswith("plugin.")]
    assert [(e["name"], e["fields"]["stack"][0]["function"]) for e in traced] == [
        (f"plugin.{name}", name) for name in ("first", "other", "first") for _ in range(2)
    ]


@pytest.mark.parametrize("host", ["subject", "subject_static"])
def test_all_copies_of_the_library_share_one_recorder(host):
    dump = Subject([built(f"tests/record/{host}")]).crash("plugins", plugins("first", "own_copy"))
    assert [event["name"] for event in dump.events] == [
        name
        for plugin in ("first", "third")
        for name in ["host", *[f"plugin.{plugin}", f"inline.{plugin}"] * 2]
    ]
    assert len(list(dump.path.glob("ring-*"))) == 1 and arenas() == []
