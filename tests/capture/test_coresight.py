"""`lastlap run --hw` on simulated CoreSight machines, whose driver behaves as the kernel's does."""

import itertools
import json

import pytest

from support import BUILD, built, dumps, events, lastlap, run
from support.hw import flow
from support.simulated_machine import SimulatedMachine

FAILED_START = "could not start a trace unit"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setenv("LASTLAP_BUILD_DIR", str(BUILD / "src"))
    return SimulatedMachine(tmp_path, monkeypatch)


class Acted:
    """A run of traced_arm. `calls` has each thread's calls and gaps, such as "a3 lost b1"."""

    def __init__(self, machine, script, *options):
        command = [built("tests/capture/traced_arm"), "wait:0:1", *script.split()]
        result = run(machine.tool, "run", *(options or ["--hw"]), "--", *command, status=None)
        if (
            "perf_event_paranoid" in result.stderr
            and not (machine.folder / "unprivileged").exists()
        ):
            pytest.skip("new threads are followed by real perf events, which are not allowed here")
        assert dumps() and "going on without" not in result.stderr, result.stderr
        (self.dump,), self.said = dumps(), result.stderr
        self.tids = [int(word) for word in result.stdout.split()]
        self.lines = flow("--calls", self.dump)
        self.calls = [self.summary(tid) for tid in self.tids]

    def summary(self, tid):
        names = [
            line.get("gap") or line["function"][4]
            for line in self.lines
            if line["tid"] == tid and line.get("function") != "arm_caller"
        ]
        groups = [(name, len(list(group))) for name, group in itertools.groupby(names)]
        return " ".join(f"{name}{count}" if len(name) == 1 else name for name, count in groups)

    def reported(self, thread):
        threads = json.loads(lastlap("report", "--json", self.dump).stdout)["threads"]
        return next(each for each in threads if each["tid"] == self.tids[thread])

    def last_calls(self, thread):
        found = self.reported(thread)
        assert found["calls_are_last"]
        return [call["function"] for call in found["calls"]]


@pytest.mark.parametrize("last_out", ["out:0 out:1", "out:1 out:0", ""])
@pytest.mark.parametrize("sink, mode", [("etr", "--hw"), ("etr", "--hw=cpu"), ("trbe", "--hw")])
def test_threads_that_run_at_once_keep_their_own_calls(machine, sink, mode, last_out):
    machine.set_coresight(sink)
    acted = Acted(machine, f"in:0:0 in:1:1 a:0:2 b:1:3 a:0:1 {last_out}", mode)
    assert acted.calls == ["a3", "b3"] and "warning" not in acted.said
    assert acted.last_calls(1)[-1] == "arm_bravo"


@pytest.mark.parametrize("sink", ["etr", "trbe"])
def test_threads_are_followed_from_cpu_to_cpu(machine, sink):
    machine.set_coresight(sink)
    script = "in:3:1 c:3:1 in:2:0 a:2:1 out:2 in:0:0 b:0:2 out:3 in:2:1 a:2:4 out:0 in:1:0 c:1:3"
    assert Acted(machine, script).calls == ["a1 b2 c3", "c1 a4"]


def test_a_shared_sink_needs_no_privilege_and_says_when_it_overrules_a_request(machine):
    machine.set_coresight("etr")
    machine.set("unprivileged")
    acted = Acted(machine, "in:0:0 a:0:1", "--hw=thread")
    assert acted.calls == ["a1", ""] and "tracing per CPU, since threads would mix" in acted.said


def test_another_process_in_the_sink_is_not_taken_for_a_thread(machine):
    machine.set_coresight("etr")
    acted = Acted(machine, "in:0:0 in:1:2 a:0:1 b:1:1 out:1 out:0")
    assert {each["tid"] for each in events(acted.dump) if each["name"][:3] == "hw:"} == {
        acted.tids[0]
    }


@pytest.mark.parametrize("sink, has_ticks", [("etr", True), ("trbe", False)])
def test_only_trace_per_cpu_has_timestamps(machine, sink, has_ticks):
    machine.set_coresight(sink)
    assert bool(Acted(machine, "in:0:0 a:0:1").lines[-1]["ticks"]) == has_ticks


def test_a_unit_without_a_counter_is_traced_without_timestamps(machine):
    machine.set_coresight("etr")
    (machine.folder / machine.CS_ETM / "cpu2/nr_cntr").unlink()
    assert Acted(machine, "in:2:0 a:2:1").calls == ["a1", ""]


def test_cpus_without_a_unit_are_left_out_with_a_warning(machine):
    machine.set_coresight("etr")
    machine.set_cpus("0-5")
    acted = Acted(machine, "in:0:0 a:0:1")
    assert acted.calls == ["a1", ""] and "2 of 6 CPUs have no trace unit" in acted.said


@pytest.mark.parametrize("sink, trouble", [("etr", "sink-busy"), ("trbe", "trbe-erratum")])
def test_after_a_failed_start_old_calls_are_not_shown_as_the_last(machine, sink, trouble):
    machine.set_coresight(sink)
    acted = Acted(machine, f"in:0:0 a:0:2 out:0 +{trouble} in:0:0 b:0:1")
    assert acted.calls[0] == "a2 lost" and acted.said.count(FAILED_START) == 1
    assert "could not always start" in lastlap("hw", "flow", acted.dump).stderr
    assert not acted.reported(0)["calls_are_last"]
    assert "Its last calls" not in lastlap("report", acted.dump).stdout


@pytest.mark.parametrize("sink", ["etr", "trbe"])
def test_tracing_starts_again_once_it_can(machine, sink):
    machine.set_coresight(sink)
    script = "in:0:0 a:0:2 out:0 +sink-busy in:0:0 b:0:1 out:0 -sink-busy wait:0:0 in:0:0 c:0:3"
    acted = Acted(machine, script)
    assert acted.calls[0] == "a2 lost c3" and acted.last_calls(0)[-3:] == ["arm_charlie"] * 3


def test_a_cpus_failure_is_a_gap_for_every_thread_that_may_have_run_there(machine):
    machine.set_coresight("etr")
    script = "in:1:1 a:1:1 out:1 +sink-busy in:0:0 out:0 in:0:1 b:0:1"
    assert Acted(machine, script).calls[1] == "a1 lost"


def test_a_unit_that_never_starts_is_reported(machine):
    machine.set_coresight("etr")
    acted = Acted(machine, "+sink-busy in:0:0 a:0:1")
    assert acted.calls == ["", ""] and FAILED_START in acted.said


def test_trbe_gets_its_two_pages(machine):
    machine.set_coresight("trbe")
    assert Acted(machine, "in:0:0 a:0:1", "--hw", "--hw-buffer", "4K").calls == ["a1", ""]


def test_one_ring_holds_the_trace_of_all_cpus_that_share_a_sink(machine):
    machine.set_coresight("etr")
    script = "in:0:0 in:1:1 a:0:400 b:1:400 out:0 out:1"  # Each is nearly 16K.
    assert Acted(machine, script, "--hw", "--hw-buffer", "16K").calls == ["a400", "b400"]


def test_what_is_older_than_overwritten_trace_is_left_out(machine):
    machine.set_coresight("etr")
    script = "in:0:1 a:0:1 out:0 in:1:1 b:1:1 out:1 in:1:0 c:1:400 out:1"
    acted = Acted(machine, script, "--hw", "--hw-buffer", "8K", "--hw-limit", "32K")
    assert acted.calls == ["c200", ""]


def test_a_sink_that_overwrote_itself_leaves_a_gap(machine):
    machine.set_coresight("etr")
    acted = Acted(machine, "in:0:1 a:0:1 out:0 in:0:0 in:1:1 b:1:1 out:1 c:0:3000")
    assert acted.calls[1] == "a1 lost"


def test_the_advice_names_the_capability_that_debians_kernel_wants(machine):
    machine.set_coresight("etr")
    machine.set("unprivileged")
    for level, capability in ("2", "CAP_PERFMON"), ("3", "CAP_SYS_ADMIN"):
        machine.set("proc/sys/kernel/perf_event_paranoid", level + "\n")
        assert f"needs {capability} or" in run(machine.tool, "run", "--hw=cpu", "--", "true").stderr
