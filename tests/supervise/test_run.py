"""lastlap run: what the command sees, how it ends, and which dumps it leaves."""

import os
import pty
import signal
import sys
import time
from pathlib import Path

import pytest

from supervise.subjects import (
    DENY,
    PLAIN,
    SUBJECT,
    arenas,
    cause,
    finish,
    named,
    only_dump,
    request,
    sample,
    started,
    state_of,
    supervised,
    wait_until,
)
from support import ROOT, TOOL, dumps, lastlap, run
from support.reports import report_text


def run_subject(steps, *options, status=0):
    return lastlap("run", *options, "--", SUBJECT, *steps.split(), status=status)


def test_the_command_has_its_input_output_and_exit_status():
    result = lastlap("run", "sh", "-c", "cat; echo oops >&2; exit 42", input="text", status=42)
    assert (result.stdout, result.stderr, dumps(), arenas()) == ("text", "oops\n", [], [])


def test_the_command_inherits_nothing_else():
    def arrange():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    probe = [
        "grep",
        "-hE",
        "^Sig(Blk|Ign)|^Threads|open files",
        "/proc/self/status",
        "/proc/self/limits",
    ]
    assert (
        lastlap("run", *probe, preexec_fn=arrange).stdout == run(*probe, preexec_fn=arrange).stdout
    )
    assert lastlap("run", "env", "-i", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    "arguments, status, word",
    [
        (["no-such-program"], 127, "no-such-program"),
        (["--together", "my-car", "--", "true"], 127, "write --together=my-car"),
        (["/dev/null"], 126, "Permission denied"),
        (["--slow", "request", "true"], 125, "--slow"),
        (["--extra", "a:nonsense", "true"], 125, "nonsense"),
        (["--hw=both", "true"], 125, "both"),
        (["--interval", "soon", "true"], 125, "soon"),
        (["--hang", "2", "true"], 125, "--hang"),
    ],
)
def test_it_fails_as_env_does(arguments, status, word):
    assert word in lastlap("run", *arguments, status=status).stderr


@pytest.mark.parametrize(
    "how, function",
    [("fault", "main"), *((f"{who}-overflow", "descend") for who in ("main", "thread", "c11"))],
)
def test_a_program_that_was_never_instrumented_gets_stacks(how, function):
    result = lastlap("run", PLAIN, how, status=-signal.SIGSEGV)
    assert result.stderr == f"lastlap: dump written to {only_dump()}\n"
    assert f"{function} at " in report_text(only_dump()) and not arenas()


def test_threads_give_their_stacks_back():
    assert int(lastlap("run", PLAIN, "churn").stdout) < 100


def test_children_are_recorded_into_the_same_folder(tmp_path):
    script = f"cd /; true; '{SUBJECT}' trace crash; '{PLAIN}' fault; exit 0"
    lastlap("run", "--dir", "relative", "sh", "-c", script, cwd=tmp_path)
    plain, subject = sorted((tmp_path / "relative").iterdir())
    assert sample(subject)["checked"]["state"] == "intact" and cause(plain)["kind"] == "signal"


@pytest.mark.parametrize("steps", ["trace die", "start trace die", "trace fail_to_exec die"])
def test_a_kill_is_recovered(steps):
    result = run_subject(steps, status=-signal.SIGKILL)
    assert str(only_dump()) in result.stderr and not arenas()
    assert (cause(only_dump())["kind"], cause(only_dump())["signal"]) == ("killed", 9)
    assert sample(only_dump())["checked"]["state"] == "gone"


def test_a_killed_child_is_recovered():
    run_subject("child trace die")
    assert sample(only_dump())["size"] == 3 and not arenas()


def test_children_are_found_although_their_notices_overflowed():
    script = f"echo $$; read go; exec '{SUBJECT}' brood deadlock serve"
    with started(TOOL, "run", "--hang", "50ms", "sh", "-c", script) as process:
        process.send_signal(signal.SIGSTOP)
        print(file=process.stdin, flush=True)
        wait_until(lambda: sum(arena.suffix == ".arena" for arena in arenas()) >= 31)
        process.send_signal(signal.SIGCONT)
        wait_until(lambda: len(dumps()) == 30)
        assert finish(process) == 0


@pytest.mark.parametrize("who", ["", "child"])
@pytest.mark.parametrize("end, output", [("leave", ""), ("become_echo", "hello there\n")])
def test_exit_and_exec_are_not_taken_for_kills(who, end, output):
    assert run_subject(f"{who} trace {end}").stdout == output
    assert (dumps(), arenas()) == ([], [])


@pytest.mark.parametrize("wrapper", [[], ["env"]])
def test_a_static_program_is_at_least_named(tmp_path, wrapper):
    run("cc", "-static", ROOT / "tests/supervise/plain.c", "-o", tmp_path / "static")
    assert "static" in lastlap("run", *wrapper, tmp_path / "static", status=-signal.SIGSEGV).stderr
    assert cause(only_dump())["signal"] == signal.SIGSEGV and not arenas()


def test_closed_standard_descriptors_stay_closed_and_do_no_harm():
    script = f"test ! -e /proc/self/fd/0 && exec '{SUBJECT}' trace die"
    run("sh", "-c", 'exec "$@" <&- >&- 2>&-', "-", TOOL, "run", "sh", "-c", script, status=-9)
    assert sample(only_dump())["size"] == 3


def test_a_program_built_with_asan_keeps_its_report_and_gets_a_dump(tmp_path):
    run("cc", "-fsanitize=address", ROOT / "tests/supervise/plain.c", "-o", tmp_path / "asan")
    assert "AddressSanitizer: SEGV" in lastlap("run", tmp_path / "asan", status=99).stderr
    assert "SIGSEGV" in report_text(only_dump()) and "main" in report_text(only_dump())


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "WINCH", "SEGV", "RTMIN"])
def test_signals_are_passed_on(name):
    number = signal.Signals[f"SIG{name}"]
    script = f"trap 'exit 9' {int(number)}; echo $$; while :; do sleep 0.01; done"
    with started(TOOL, "run", "sh", "-c", script) as process:
        process.send_signal(number)
        assert process.wait(timeout=60) == 9


@pytest.mark.parametrize("steps, count", [("ready serve", 0), ("trace ready serve", 1)])
def test_sigterm_leaves_a_dump_only_if_there_is_a_history(steps, count):
    with supervised("", steps) as process:
        process.terminate()
        assert process.wait(timeout=60) == -signal.SIGTERM
    assert (len(dumps()), arenas()) == (count, [])


def test_control_c_arrives_once():
    script = """if 1:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [2])
        print("ready")
        signal.sigwaitinfo([2])
        print("again" if signal.sigtimedwait([2], 0.3) else "once")"""
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(TOOL, [TOOL, "run", sys.executable, "-c", script])
    with open(terminal, "r+b", buffering=0) as screen:
        assert b"ready" in screen.readline()
        screen.write(b"\3")
        assert b"once" in screen.readline()
        assert os.waitpid(pid, 0)[1] == 0


def test_job_control_stops_and_continues_both():
    with supervised("", "ready idle", process_group=0) as process:
        process.send_signal(signal.SIGTSTP)
        wait_until(lambda: state_of(process.pid) == state_of(process.subject) == "T")
        process.send_signal(signal.SIGCONT)
        assert finish(process) == 0


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_the_program_does_not_depend_on_the_supervisor(number):
    with supervised("--hang 1h", "trace ready serve crash") as process:
        socket = (
            Path(f"/proc/{process.subject}/environ").read_text().split("LASTLAP_SUPERVISOR=")[1]
        )
        process.send_signal(number)
        request(process)
        process.stdin.close()
        wait_until(dumps)
    folder = Path(socket.split("\0")[0]).parent
    (folder / "socket").unlink()
    folder.rmdir()
    assert sample(only_dump())["checked"]["state"] == "intact"


def test_options_reach_the_recorder():
    run_subject("trace crash", "--extra", "sample:cpu", "--refs", "sample:pointer=1", status=-11)
    (event,) = named("sample", only_dump())
    assert event["fields"]["pointer"]["bytes"] == "6d" and "cpu" in event["extra"]
    run_subject("trace crash", "--events", "-sample", status=-11)
    assert not named("sample", dumps()[-1])


@pytest.mark.parametrize("options, count", [([], 1), (["--interval", "0"], 3)])
def test_a_late_span_is_dumped_while_it_is_in_the_ring(options, count, monkeypatch):
    monkeypatch.setenv("LASTLAP_RING", "64K")
    run_subject("late", "--slow", "other=1h", "--slow", "request=1ms", *options)
    assert len(dumps()) == count
    assert (cause(dumps()[0])["kind"], cause(dumps()[0])["reason"]) == ("slow", "request")
    assert len(named("request", dumps()[0])) == 2


@pytest.mark.parametrize(
    "steps, function",
    [
        ("spin", "spin_with_the_lock"),
        ("deadlock", "wait_for_the_lock"),
        ("child deadlock", "wait_for_the_lock"),
    ],
)
def test_a_hang_is_dumped_once_with_the_stuck_stack(steps, function):
    with supervised("--hang 100ms --interval 0", f"{steps} trace ready serve") as process:
        wait_until(dumps)
        time.sleep(0.4)
        assert finish(process) == 0
    (event,) = named("lastlap.cause", only_dump())
    assert event["fields"]["kind"] == "hang" and event["tid"] != process.subject
    assert event["fields"]["duration_ns"] >= event["fields"]["limit_ns"] == 10**8
    assert function in report_text(only_dump())
    assert sample(only_dump())["checked"]["state"] == "intact"


def test_a_hang_is_dumped_where_ptrace_is_denied():
    command = [DENY, TOOL, "run", "--hang", "50ms", SUBJECT, "deadlock", "trace", "ready", "serve"]
    with started(*command, env={"ASAN_OPTIONS": "detect_leaks=0"}) as process:
        wait_until(dumps)
        assert finish(process) == 0
    assert "wait_for_the_lock" in report_text(only_dump())
    assert sample(only_dump())["checked"]["state"] == "intact"


@pytest.mark.parametrize("interval, count", [("0", 2), ("1h", 1)])
def test_hang_dumps_are_rate_limited(interval, count):
    with supervised(f"--hang 40ms --interval {interval}", "ready serve") as process:
        request(process)
        wait_until(dumps)
        request(process)
        time.sleep(0.3)
        wait_until(lambda: len(dumps()) >= count)
        assert finish(process) == 0
    assert len(dumps()) == count


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["the program", "both"])
def test_idling_stopping_and_ended_threads_are_no_hang(send):
    with supervised("--hang 1s", "ready idle", process_group=0) as process:
        target = process.subject if send is os.kill else process.pid
        time.sleep(0.3)
        send(target, signal.SIGSTOP)
        time.sleep(1.5)
        send(target, signal.SIGCONT)
        time.sleep(1.2)
        assert finish(process) == 0
    assert not dumps()
