"""`lastlap run --hw`: on the simulated PMU, without a trace unit, and on real hardware."""

import json
import signal
from pathlib import Path

import pytest

from support import BUILD, built, dumps, events, lastlap, need, run
from support.debuggee import debuggee
from support.gdb_remote import lldb
from support.simulated_machine import SimulatedMachine, dump_instructions, dumped_instructions

DEVICES = Path("/sys/bus/event_source/devices")
REAL_UNITS = [name for name in ("intel_pt", "cs_etm") if (DEVICES / name).exists()]
CRASHED = (-signal.SIGSEGV, 128 + signal.SIGSEGV)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("LASTLAP_BUILD_DIR", str(BUILD / "src"))
    return SimulatedMachine(tmp_path, monkeypatch)


def supervise(machine, how, *options, wrapper=()):
    """The program's pid, and what the supervisor said."""
    if "--hw=cpu" in options:
        machine.set_cpus("1,4-5,70")
    command = [*wrapper, built("tests/capture/traced"), how]
    result = run(machine.tool, "run", *options, "--", *command, status=None)
    if "perf_event_paranoid" in result.stderr and not (machine.folder / "unprivileged").exists():
        pytest.skip("new threads are followed by real perf events, which are not allowed here")
    assert dumps(), result.stderr
    return int(result.stdout), result.stderr


def decoded(dump, tid):
    lines = lastlap("hw", "flow", "--json", dump).stdout.splitlines()
    steps = [json.loads(line) for line in lines]
    return [int(step["address"], 16) for step in steps if step["tid"] == tid]


def last_calls(dump, tid):
    threads = json.loads(lastlap("report", "--json", dump).stdout)["threads"]
    return next(thread["calls"] for thread in threads if thread["tid"] == tid)


def check_crash_calls(dump, pid):
    calls = last_calls(dump, pid)
    ours = [call["function"] for call in calls if "strcmp" not in call["function"]]
    assert [name for name in ours if name in ("parse_header", "leaf", "look_up")][-3:] == [
        "parse_header", "leaf", "look_up"
    ]
    assert calls[-1]["function"] == "look_up" and calls[-1]["open"]
    assert "parse_header" in lastlap("report", dump).stdout


@pytest.mark.parametrize("mode", ["--hw", "--hw=cpu"])
def test_a_crash_dump_has_every_instruction_and_reports_the_last_calls(machine, mode, tmp_path):
    pid, _ = supervise(machine, "crash", mode)
    (dump,) = dumps()
    assert decoded(dump, pid) == machine.steps(pid, pauses=1)
    check_crash_calls(dump, pid)

    lastlap("pack", "-o", tmp_path / "pack", dump)
    shown = tmp_path / "shown.json"
    lldb([tmp_path / "pack" if mode == "--hw" else dump], "process trace start",
         dump_instructions(1, shown))
    assert dumped_instructions(shown) == machine.steps(pid, pauses=1)


def test_the_smallest_buffer_is_stopped_before_the_handler_overwrites_it(machine):
    pid, _ = supervise(machine, "long", "--hw", "--hw-buffer", "4K")
    shown, stepped = decoded(dumps()[0], pid), machine.steps(pid, pauses=1)
    assert 2000 < len(shown) < len(stepped) and shown == stepped[-len(shown):]
    check_crash_calls(dumps()[0], pid)


def test_calls_lie_on_the_clock_of_the_programs_events(machine):
    pid, _ = supervise(machine, "crash", "--hw")
    times = {event["name"]: event["time_ns"] for event in events(dumps()[0])}
    assert times["traced.start"] < times["hw:look_up"] < times["lastlap.cause"] + 10**9


def test_perf_decodes_the_trace_once_it_is_exported(machine, tmp_path):
    need("perf")
    supervise(machine, "crash", "--hw")
    lastlap("export", "--to", "perf", "-o", tmp_path / "perf.data", dumps()[0])
    output = run("perf", "script", "-i", tmp_path / "perf.data", "--itrace=c", "-F", "ip,sym,addr")
    assert "parse_header" in output.stdout and "look_up" in output.stdout


def test_tracing_goes_on_after_a_snapshot(machine):
    pid, _ = supervise(machine, "snapshots", "--hw")
    snapshot, crash = sorted(dumps(), key=lambda dump: len(decoded(dump, pid)))
    assert decoded(snapshot, pid) == machine.steps(pid, pauses=1) != []
    assert decoded(crash, pid) == machine.steps(pid, pauses=2)
    assert last_calls(crash, pid)[-1]["function"] == "look_up"


def other_threads(dump, pid):
    found = {event["tid"] for event in events(dump) if event["name"] == "lastlap.thread"}
    return found - {pid}


def test_the_threads_of_a_program_behind_a_script_are_followed(machine):
    pid, _ = supervise(machine, "thread", "--hw", wrapper=["sh", "-c", '"$@"; exit', "-"])
    (dump,) = dumps()
    (helper,) = other_threads(dump, pid)
    check_crash_calls(dump, pid)
    shown = decoded(dump, helper)
    assert len(shown) > 100 and shown == machine.steps(helper, pauses=1)


def test_a_thread_over_the_limit_runs_untraced_with_a_warning(machine):
    sizes = ["--hw-buffer", "60K", "--hw-limit", "64K"]
    pid, said = supervise(machine, "untraced thread", "--hw", *sizes)
    assert said.count("would pass the process's limit of 65536 bytes") == 1
    (dump,) = dumps()
    (helper,) = other_threads(dump, pid)
    assert decoded(dump, helper) == []
    check_crash_calls(dump, pid)


def test_a_program_that_is_killed_leaves_its_trace(machine):
    pid, _ = supervise(machine, "kill", "--hw")
    assert decoded(dumps()[0], pid) == machine.steps(pid) != []


@pytest.mark.parametrize(
    "condition, options, reason",
    [
        ("no-trace-unit", ["--hw"], "no intel_pt or cs_etm trace unit"),
        ("unprivileged", ["--hw=cpu"], "needs CAP_PERFMON"),
        ("unstable-tsc", ["--hw=cpu"], "stable TSC"),
        ("nothing", ["--hw=cpu", "--hw-buffer", "1M", "--hw-limit", "3M"], "4 CPUs would pass"),
    ],
)
def test_what_cannot_be_traced_is_explained_and_the_rest_recorded(
    machine, condition, options, reason
):
    machine.set(condition)
    machine.set("proc/sys/kernel/perf_event_paranoid", "2\n")
    _, said = supervise(machine, "crash", *options)
    assert reason in said
    assert "traced.start" in [event["name"] for event in events(dumps()[0])]
    assert not (dumps()[0] / "hw").exists()


@pytest.mark.skipif(REAL_UNITS, reason="this machine has a trace unit")
def test_the_shipped_program_says_that_this_machine_has_no_trace_unit(machine):
    result = lastlap("run", "--hw", "--", built("tests/remote/crasher"), "crash", status=None)
    assert result.returncode in CRASHED and len(dumps()) == 1
    assert "no intel_pt or cs_etm trace unit: " in result.stderr
    assert "no intel_pt or cs_etm trace unit: " in lastlap("doctor", status=None).stdout


@pytest.mark.skipif(not REAL_UNITS, reason="this machine has no Intel PT or CoreSight")
@pytest.mark.parametrize("mode", ["--hw=thread", "--hw=cpu"])
def test_real_hardware_shows_the_last_calls_before_a_crash(mode):
    result = lastlap("run", mode, "--", built("tests/capture/traced"), "long", status=None)
    if "perf_event_paranoid" in result.stderr:
        pytest.skip(result.stderr.splitlines()[0])
    assert result.returncode in CRASHED
    check_crash_calls(dumps()[0], int(result.stdout))


@pytest.mark.skipif("intel_pt" not in REAL_UNITS, reason="this machine has no Intel PT")
def test_real_hardware_is_traced_by_lldb():
    with debuggee() as process:
        output = lldb(
            ["--pid", process.pid], "breakpoint set -s debuggee -n landmark",
            "platform shell " + process.shell_to_tell("f"), "process trace start", "continue",
            "thread trace dump instructions -c 50",
        )
    if "perf_event_paranoid" in output:
        pytest.skip("this user may not use perf events")
    assert "debuggee`fibonacci" in output
