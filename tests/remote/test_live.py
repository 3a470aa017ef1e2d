"""`lastlap serve --pid`, on processes that the tests start."""

import os
import re
import signal
import socket
import time

import pytest

from support import lastlap
from support.debuggee import debuggee
from support.gdb_remote import connected, gdb, listening, lldb, stop_keys

GDB_SIGCHLD = 20
GDB_SIGUSR1 = 30


@pytest.fixture
def process():
    with debuggee() as started:
        yield started


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def break_at(client, process, name):
    address = process.address(client, name)
    assert client.ask(f"Z0,{address:x},1") == "OK"
    return address


def run_to_stop(client, process, commands):
    process.tell(commands)
    return stop_keys(client.ask("c"))


def program_counter(client):
    number = {"x86_64": 16, "aarch64": 32}[os.uname().machine]
    return int.from_bytes(bytes.fromhex(client.ask(f"p{number:x}")), "little")


def test_gdb_stops_steps_calls_changes_and_detaches(process):
    process.ask("t")
    wait_until(lambda: process.ask(".") == "13")
    output = gdb(
        f"--pid {process.pid}", "info threads", "thread apply all bt", "break landmark",
        "shell " + process.shell_to_tell("f"), "continue", "next", "print counter",
        "print fibonacci(12)", "set var counter = 1000", "print errno", "detach",
    )
    assert '"a<b>&"\\x01"' in output
    assert re.search(r"#\d+ .* in worker ", output) and re.search(r"#\d+ .* in main ", output)
    assert "hit Breakpoint 1, landmark (value=55)" in output
    assert "$1 = 68" in output and "$2 = 144" in output
    assert process.answer() == "1000"
    assert process.ask("f") == "1055"


def test_gdb_follows_an_exec_and_hears_of_the_exit(process):
    output = gdb(f"--pid {process.pid}", "shell " + process.shell_to_tell("ex"), "continue")
    assert "is executing new program" in output and "exited with code 07" in output
    assert process.wait() == 7


def test_lldb_stops_at_a_breakpoint_and_quitting_kills_nothing(process):
    output = lldb(
        ["--pid", process.pid], "bt", "breakpoint set -f debuggee.c -n landmark",
        "platform shell " + process.shell_to_tell("f"), "continue", "frame variable",
        "next",
    )
    assert "debuggee`main" in output and "stop reason = breakpoint 1.1" in output
    assert "(long) value = 55" in output and "stop reason = step over" in output
    assert process.answer() == "55"
    assert process.ask("f") == "110"


def test_the_process_is_stopped_until_it_continues_and_can_be_interrupted(process):
    with connected("--pid", process.pid) as client:
        counter = f"m{process.address(client, 'counter'):x},1"
        assert stop_keys(client.ask("?"))["thread"] == process.pid
        for expected in 0, 55, 110:
            process.tell("f")
            assert client.ask(counter) == f"{expected:02x}"
            client.send("c")
            assert process.answer() == str(expected + 55)
            assert stop_keys(client.interrupt())["signal"] == signal.SIGINT
        assert client.ask("D") == "OK"
        assert process.ask("f") == "220" and process.tracer() == 0


def test_a_signal_is_reported_and_then_delivered_or_not_as_the_debugger_says(process):
    with connected("--pid", process.pid) as client:
        for action, expected in ("c", "0"), (f"C{GDB_SIGUSR1:x}", "1"):
            process.send_signal(signal.SIGUSR1)
            assert stop_keys(client.ask("c"))["signal"] == GDB_SIGUSR1
            client.send(action)
            assert process.ask("u") == expected
            client.interrupt()

        client.send(f"C{GDB_SIGUSR1:x}")  # From a stop that no signal caused.
        assert process.ask("u") == "2"
        client.interrupt()

        assert client.ask(f"QPassSignals:e;{GDB_SIGUSR1:x}") == "OK"
        process.send_signal(signal.SIGUSR1)
        client.send("c")
        assert process.ask("u") == "3"
        client.interrupt()

        assert client.ask("QPassSignals:") == "OK"
        process.send_signal(signal.SIGUSR1)
        assert stop_keys(client.ask("c"))["signal"] == GDB_SIGUSR1
    assert process.ask("u") == "4"


def test_the_end_of_the_process_is_reported(process):
    with connected("--pid", process.pid) as client:
        client.send("c")
        process.kill()
        assert client.receive() == b"X09"
        assert client.ask("g").startswith("E") and client.ask("c") == "X09"


def test_children_do_not_inherit_breakpoints(process):
    with connected("--pid", process.pid) as client:
        address = break_at(client, process, "landmark")
        assert client.ask(f"QPassSignals:{GDB_SIGCHLD:x}") == "OK"
        client.send("c")
        assert process.ask("k") == "0" and process.ask("v") == "0"
        process.tell("f")
        assert stop_keys(client.receive().decode())["signal"] == signal.SIGTRAP
        assert program_counter(client) == address


def test_threads_that_come_and_go_are_stopped_every_time(process):
    for command in "cccs":
        process.ask(command)
    for _ in range(3):
        with connected("--pid", process.pid) as client:
            address = break_at(client, process, "landmark")
            for _ in range(100):
                thread = stop_keys(client.ask("c"))["thread"]
                assert program_counter(client) == address
                assert client.ask(f"z0,{address:x},1") == "OK"
                assert stop_keys(client.ask(f"vCont;s:{thread:x}"))["thread"] == thread
                assert program_counter(client) > address
                client.send("c")
                client.interrupt()
                assert client.ask(f"Z0,{address:x},1") == "OK"
            client.send("c")
        assert process.ask("u") == "0"


def test_a_process_whose_main_thread_has_ended_can_be_debugged(process):
    with connected("--pid", process.pid) as client:
        client.send("c")
        assert process.ask("m") == "ready"
        wait_until(lambda: ") Z " in open(f"/proc/{process.pid}/stat").read())
        thread = stop_keys(client.interrupt())["thread"]
        assert client.threads() == [thread] != [process.pid]
    with connected("--pid", thread) as client:
        break_at(client, process, "landmark")
        assert run_to_stop(client, process, "f")["thread"] == thread
        assert client.ask(f"z0,{program_counter(client):x},1") == "OK"
        process.tell("x")
        assert client.ask("c") == "W07"


def test_a_process_that_job_control_stopped_stays_stopped_after_a_detach(process):
    def stopped():
        return ") T " in open(f"/proc/{process.pid}/stat").read()

    process.send_signal(signal.SIGSTOP)
    wait_until(stopped)
    with connected("--pid", process.pid) as client:
        assert client.ask("D") == "OK"
    wait_until(stopped)
    process.send_signal(signal.SIGCONT)
    assert process.ask("f") == "55"


@pytest.mark.parametrize("victim", ["server", "group", "tracer too"])
@pytest.mark.parametrize("moment", ["attached", "at a breakpoint", "stepped", "running"])
def test_the_process_survives_the_death_of_the_server(process, moment, victim):
    process.ask("t")
    wait_until(lambda: process.ask(".") == "13")
    with connected("--pid", process.pid, start_new_session=True) as client:
        # Only a server that is killed in both its processes can leave a breakpoint behind.
        if (moment, victim) != ("running", "tracer too"):
            address = break_at(client, process, "landmark")
        if moment in ("at a breakpoint", "stepped"):
            run_to_stop(client, process, "f")
        if moment == "stepped":
            assert client.ask(f"z0,{address:x},1") == "OK"
            client.ask("s")
        if moment == "running":
            client.send("c")
            process.ask(".")
        if victim == "tracer too":
            tracer = process.tracer()
            assert tracer  # To kill(), 0 would mean the tests' own process group.
            os.kill(tracer, signal.SIGKILL)
        (os.killpg if victim == "group" else os.kill)(client.server.pid, signal.SIGKILL)
        client.server.wait()
        wait_until(lambda: process.tracer() == 0)
    if moment in ("at a breakpoint", "stepped"):
        assert process.answer() == "68"
    assert int(process.ask("f")) >= 68


def test_only_a_kill_by_name_kills(process):
    with connected("--pid", process.pid) as client:
        client.ask("k")
    assert process.ask("f") == "55"
    assert "killed" in gdb(f"--pid {process.pid}", "kill")
    assert process.wait() == -signal.SIGKILL


def test_a_listening_server_leaves_the_process_alone_until_a_debugger_comes(process):
    with listening("--pid", process.pid) as server:
        assert process.ask("f") == "55" and process.tracer() == 0
        server.terminate()


def test_a_process_that_ends_while_the_server_waits_is_not_attached_to(process):
    with listening("--pid", process.pid) as server:
        process.kill()
        process.wait()
        with socket.create_connection(("127.0.0.1", server.port)):
            assert server.wait(60) == 1 and "has ended" in server.stderr.read()


def test_a_process_that_cannot_be_debugged_is_refused_with_the_reason(process):
    def complaint():
        return lastlap("serve", "--pid", process.pid, input="", status=1).stderr

    with connected("--pid", process.pid):
        assert f"already being debugged, by process {process.tracer()}" in complaint()
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert "has ended" in complaint()
    process.wait()
    assert f"there is no process {process.pid}" in complaint()
