"""lldb's trace packets on a live process, whose trace comes from the simulated PMU."""

import struct

import pytest

from support.debuggee import debuggee
from support.gdb_remote import Refused, connected, lldb, stop_keys
from support.simulated_machine import SimulatedMachine, dump_instructions, dumped_instructions

PSB = b"\x02\x82" * 8


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return SimulatedMachine(tmp_path, monkeypatch)


@pytest.fixture
def process():
    with debuggee() as started:
        yield started


@pytest.fixture
def client(machine, process):
    machine.set_cpus("0,5,64-65")
    with connected("--pid", process.pid, tool=machine.tool) as connection:
        yield connection


def debug(machine, process, commands, *script):
    """Runs lldb. The process gets its commands once it is stopped."""
    return lldb(
        ["--pid", process.pid], "breakpoint set -s debuggee -n landmark",
        "platform shell " + process.shell_to_tell(commands), *script, tool=machine.tool,
    )


def test_lldb_shows_what_a_thread_and_a_new_thread_ran(machine, process, tmp_path):
    main, new = tmp_path / "main.json", tmp_path / "new.json"
    output = debug(
        machine, process, "ft", "process trace start -s 65536 --tsc", "continue",
        "thread trace dump instructions -c 5", "continue",
        dump_instructions(1, main), dump_instructions(2, new), "process trace stop", "stepi",
        "thread trace dump instructions 1",
    )
    assert "debuggee`landmark" in output
    assert "not traced" in output.split("process trace stop")[-1]
    assert dumped_instructions(main) == machine.steps(process.pid)
    assert dumped_instructions(new) == machine.steps(process.threads()[1])
    assert len(machine.steps(process.pid)) > 2000


def test_lldb_shows_the_end_of_a_trace_that_has_wrapped(machine, process, tmp_path):
    output = debug(
        machine, process, "F", "thread trace start -s 4096", "thread trace start", "continue",
        dump_instructions(1, tmp_path / "trace.json"), "thread trace stop", "thread trace stop",
    )
    assert "is already traced" in output and "is not traced" in output
    shown, stepped = dumped_instructions(tmp_path / "trace.json"), machine.steps(process.pid)
    assert 2000 < len(shown) < len(stepped) and shown == stepped[-len(shown):]


def test_lldb_follows_threads_from_cpu_to_cpu(machine, process, tmp_path):
    machine.set_cpus("0,5,64-65")
    main, new = tmp_path / "main.json", tmp_path / "new.json"
    output = debug(
        machine, process, "ft", "process trace start --per-cpu-tracing -s 65536", "continue",
        "continue", dump_instructions(1, main), dump_instructions(2, new), "thread trace start",
    )
    assert "already traced, per CPU" in output
    assert dumped_instructions(main) == machine.steps(process.pid)
    assert dumped_instructions(new) == machine.steps(process.threads()[1])


def test_lldb_is_stopped_when_a_new_thread_would_pass_the_limit(machine, process):
    output = debug(
        machine, process, "t", "process trace start -s 4096 -l 8191", "continue", "continue"
    )
    thread = process.threads()[1]
    first, second = output.split("(lldb) continue")[1:]
    assert f"stop reason = thread {thread} cannot be traced" in first and "limit of 8191" in first
    assert "stop reason = breakpoint 1.1" in second


def traced_threads(client):
    return [thread["tid"] for thread in client.trace_state()["tracedThreads"]]


def test_threads_that_end_give_their_share_of_the_limit_back(client, process):
    client.trace("Start", tids=None, iptTraceSize=4096, processBufferSizeLimit=8192, psbPeriod=None)
    client.send("c")
    for command in "bbbt":
        process.ask(command)
    process.tell("t")
    stop = stop_keys(client.receive().decode())
    assert stop["reason"] == "processor trace"
    assert traced_threads(client) == [tid for tid in client.threads() if tid != stop["thread"]]

    client.trace("Start", tids=[stop["thread"]], iptTraceSize=1 << 20)
    assert traced_threads(client) == client.threads() and len(client.threads()) == 3
    client.trace("Stop", tids=[process.pid])
    assert process.pid not in traced_threads(client)
    client.trace("Stop", tids=None)
    assert traced_threads(client) == []


def test_the_state_per_cpu_lists_each_cpu_and_sizes_that_the_data_has(machine, client, process):
    machine.set(f"proc/{process.pid}/cgroup", "0::/app\n")
    machine.set("sys/fs/cgroup/app/cgroup.controllers")
    with pytest.raises(Refused, match="4 CPUs would pass"):
        client.trace("Start", iptTraceSize=4096, perCpuTracing=True, processBufferSizeLimit=16383)
    client.trace("Start", iptTraceSize=4096, perCpuTracing=True, disableCgroupTracing=True)
    assert not client.trace_state()["usingCgroupFiltering"]
    client.trace("Stop")
    client.trace("Start", iptTraceSize=4096, perCpuTracing=True, processBufferSizeLimit=2**64 - 1)

    for has_run in False, True:
        state = client.trace_state()
        assert state["usingCgroupFiltering"]
        assert state["tracedThreads"] == [{"tid": process.pid, "binaryData": []}]
        assert state["tscPerfZeroConversion"]["timeZero"].isdecimal()
        assert [cpu["id"] for cpu in state["cpus"]] == [0, 5, 64, 65]
        for cpu in state["cpus"]:
            trace, switches = (
                client.trace("GetBinaryData", kind=data["kind"], cpuId=cpu["id"], tid=None)
                for data in cpu["binaryData"]
            )
            assert [len(trace), len(switches)] == [data["size"] for data in cpu["binaryData"]]
            assert trace.startswith(PSB) == has_run
            assert (struct.unpack_from("<16xII", switches) == (process.pid,) * 2) == has_run
        client.send("c")
        process.ask("f")
        client.interrupt()


@pytest.mark.parametrize(
    "packet, arguments, complaint",
    [
        ("Start", {"type": "etm", "iptTraceSize": 4096}, "must be intel-pt"),
        ("Start", {}, "power of two"),
        ("Start", {"iptTraceSize": 5000}, "power of two"),
        ("Start", {"iptTraceSize": -4096}, "negative"),
        ("Start", {"iptTraceSize": "4096"}, "of type int"),
        ("Start", {"iptTraceSize": 2**63}, "cannot map"),
        ("Start", {"iptTraceSize": 4096, "psbPeriod": 9}, "0, 1, 2, 3, 4, 5"),
        ("Start", {"iptTraceSize": 4096, "processBufferSizeLimit": 4095}, "limit"),
        ("Start", {"iptTraceSize": 4096, "tids": [0]}, "no thread 0"),
        ("Start", {"iptTraceSize": 4096, "tids": [None]}, "no thread null"),
        ("Stop", {"tids": 1}, "of type array"),
        ("GetBinaryData", {"kind": "other"}, "no data of the kind"),
        ("GetBinaryData", {"kind": "iptTrace"}, "needs a cpuId or a tid"),
        ("GetBinaryData", {"kind": "iptTrace", "cpuId": 2**32}, "CPU 4294967296 has no"),
    ],
)
def test_a_bad_request_is_refused_in_words_and_starts_nothing(client, packet, arguments, complaint):
    with pytest.raises(Refused, match=complaint):
        client.trace(packet, **arguments)
    assert traced_threads(client) == []


def test_without_the_hardware_lldb_is_told_why(machine, process):
    machine.set("no-trace-unit")
    output = lldb(["--pid", process.pid], "process trace start", tool=machine.tool)
    assert "this machine has no intel_pt or cs_etm trace unit" in output
