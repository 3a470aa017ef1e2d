"""Crashes of programs that nobody here wrote, and of languages with handlers of their own."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from supervise.subjects import arenas, needs_root, only_dump, wait_until
from support import PLAIN_TOOL, built, dumps, lastlap, need, run
from support.reports import compile_program, functions, report, report_text

SEGV, ABRT = -signal.SIGSEGV, -signal.SIGABRT
RUN = [PLAIN_TOOL, "run", "--"]
HERE = Path(__file__).parent


def where():
    return report(only_dump())["where"]["function"]


def ask(path, request):
    """Sends a request to a unix socket, once that is there, and returns the whole answer."""
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        wait_until(lambda: client.connect_ex(str(path)) == 0)
        client.sendall(request)
        try:
            return client.recv(4096)
        except ConnectionResetError:
            return b""


def test_redis(tmp_path):
    need("redis-server")
    # Its memory test overwrites its own thread's rseq area, which kills it now and then unaided.
    options = "--port 0 --unixsocket s --enable-debug-command yes --crash-memcheck-enabled no"
    command = [*RUN, "redis-server", *options.split(), "--logfile", "log"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        ask(tmp_path / "s", b"DEBUG SEGFAULT\r\n")
        assert server.wait(timeout=60) == SEGV
    result = report(only_dump())
    assert (result["cause"]["kind"], result["cause"]["signal"]) == ("signal", 11)
    stack = functions(result["threads"][0])
    assert stack[0] == "debugCommand" and "processCommand" in stack
    assert "REDIS BUG REPORT END" in (tmp_path / "log").read_text()


@needs_root
def test_an_unprivileged_worker_of_nginx(tmp_path):
    need("nginx")
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; user nobody nogroup; pid pid; error_log log; events {{}}\n"
        f"http {{ access_log off; server {{ listen unix:{tmp_path}/s; return 200 $pid; }} }}"
    )
    with subprocess.Popen(
        [*RUN, "nginx", "-p", tmp_path, "-e", "log", "-c", "nginx.conf"]
    ) as server:
        try:
            worker = int(ask(tmp_path / "s", b"GET /\r\n"))
            os.kill(worker, signal.SIGSEGV)
            wait_until(dumps)
            assert int(ask(tmp_path / "s", b"GET /\r\n")) != worker
        finally:
            server.terminate()
    result = report(only_dump())
    assert (result["cause"]["signal"], result["cause"]["sender"]) == (11, os.getpid())
    assert "ngx_process_events_and_timers" in functions(result["threads"][0]) and not arenas()


@pytest.mark.parametrize("place", ["main", "thread", "future", "coroutine"])
def test_an_exception_is_named_and_grouped_by_where_it_was_thrown(place):
    for kind in ("parse", "charge", "int"):
        run(*RUN, built("tests/crash/throws"), place, kind, status=ABRT)
    results = [report(dump) for dump in dumps()]
    assert [(each["cause"]["message"], each["where"]["function"]) for each in results] == [
        ("std::out_of_range: field 9 of 3", "app::parse"),
        ("app::Refused: no such account", "app::charge"),
        ("int", "app::parse"),
    ]
    assert {each["cause"]["diagnosis"] for each in results} == {"exception"}
    assert len({each["signature"] for each in results}) == 2
    assert lastlap("triage", "--json", dumps()[0].parent).stdout.count('"count"') == 2


def test_one_that_was_caught_is_not_blamed_for_an_abort():
    run(*RUN, built("tests/crash/throws"), "abort", "", status=ABRT)
    assert not report(only_dump())["cause"]["message"]


def test_nor_is_its_throw_taken_for_that_of_a_later_one():
    run(*RUN, built("tests/crash/throws"), "made", "", status=ABRT)
    assert (report(only_dump())["cause"]["message"], where()) == ("std::logic_error: made", "main")


@pytest.fixture(scope="module")
def rust(tmp_path_factory):
    need("rustc")
    folder = tmp_path_factory.mktemp("rust")
    for way in ("unwind", "abort"):
        run("rustc", "-g", f"-Cpanic={way}", HERE / "fails.rs", "-o", folder / way)
    return folder


@pytest.mark.parametrize("way, status, kind", [("unwind", 101, "panic"), ("abort", ABRT, "signal")])
def test_a_rust_panic(rust, way, status, kind):
    run(*RUN, rust / way, "panic", status=status, env={"RUST_BACKTRACE": 0})
    cause = report(only_dump())["cause"]
    place = f"{HERE / 'fails.rs'}:5:5"
    older, newer = f"at 'no slot 7', {place}", f"at {place}:\nno slot 7"  # Since Rust 1.73.
    assert cause["kind"] == kind and cause["message"].endswith((older, newer))
    assert "fails.rs" in cause["message"] and where() == "fails::find_slot"


@pytest.mark.parametrize(
    "how, status, diagnosis",
    [("overflow", ABRT, "stack_overflow"), ("fault", SEGV, "null_pointer")],
)
def test_a_rust_fault(rust, how, status, diagnosis):
    result = run(*RUN, rust / "unwind", how, status=status)
    assert ("has overflowed its stack" in result.stderr) == (how == "overflow")
    assert report(only_dump())["cause"]["diagnosis"] == diagnosis and where() == f"fails::{how}"


def test_a_rust_panic_that_is_caught_leaves_no_dump(rust):
    run(*RUN, rust / "unwind", "catch")
    assert not dumps()


@pytest.fixture(scope="module")
def go(tmp_path_factory):
    need("go")
    folder = tmp_path_factory.mktemp("go")
    env = {"CGO_ENABLED": 0, "GOCACHE": folder / "cache", "GOFLAGS": "-buildvcs=false"}
    run("go", "build", "-o", folder / "fails", HERE / "fails.go", env=env, timeout=280)
    tracer = run(*RUN, folder / "fails", "tracer").stdout
    if tracer.split() == ["0"]:
        pytest.skip("ptrace is not allowed here")
    return folder / "fails"


@pytest.mark.parametrize(
    "how, kind, function",
    [
        ("fault", "signal", "main.load"),
        ("recover fault", "signal", "main.load"),
        ("panic", "panic", "main.index"),
        ("recover panic", "panic", "main.index"),
    ],
)
def test_a_go_program_that_panics(go, how, kind, function):
    run(*RUN, go, *how.split(), status=2, env={"GOTRACEBACK": "single"})
    result = report(only_dump())
    assert (result["cause"]["kind"], where()) == (kind, function)
    assert "main.serve" in report_text(only_dump())


@pytest.mark.parametrize("how, status", [("recover", 0), ("recover exit", 2)])
def test_a_go_program_that_recovers_leaves_no_dump(go, how, status):
    run(*RUN, go, *how.split(), status=status)
    assert not dumps()


@pytest.mark.long
@pytest.mark.parametrize("how, status", [("catch", 0), ("fault", ABRT)])
def test_java(tmp_path, how, status):
    need("java", "javac")
    run(*RUN, "java", HERE / "Fails.java", how, status=status, cwd=tmp_path)
    if how == "catch":
        assert not dumps()
        return
    cause = report(only_dump())["cause"]
    assert (cause["signal"], cause["address"]) == (11, "0x10")
    assert "libjvm.so" in report(only_dump())["threads"][0]["stack"][0]["module"]
    assert "SIGSEGV" in next(tmp_path.glob("hs_err*")).read_text()


SANITIZED = """
#include <lastlap.h>
int *volatile nowhere;
int main(void) { lap_start(0); LAP_TRACE("x", LAP_BACKTRACE("stack")); return *nowhere; }
"""


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_sanitizer_keeps_its_whole_report(tmp_path, sanitizer):
    (tmp_path / "a.c").write_text(SANITIZED)
    compile_program(tmp_path / "bare", f"-fsanitize={sanitizer}", "-DLAP_DISABLE", "a.c")
    bare = run(tmp_path / "bare", status=None)
    if "ABORTING" not in bare.stderr:
        pytest.skip(f"the {sanitizer} sanitizer does not run here")
    program = compile_program(tmp_path / "a", f"-fsanitize={sanitizer}", "a.c")
    stderr = run(program, status=bare.returncode).stderr
    assert "#0 " in stderr and " main " in stderr and "ABORTING" in stderr
    lastlap("recover")
    assert report(only_dump())["cause"]["signal"] == 11 and where() == "main"


def test_valgrind_has_nothing_to_say(tmp_path):
    need("valgrind")
    (tmp_path / "a.c").write_text(SANITIZED.replace("*nowhere;", 'lap_snapshot("x");'))
    result = run("valgrind", "-q", compile_program(tmp_path / "a", "-gdwarf-4", "a.c"))
    assert result.stderr == "" and len(dumps()) == 1


@pytest.mark.parametrize("options", ["--hang 50ms", "--kernel --hw"])
def test_the_supervisor_survives_a_filter_that_kills_for_ptrace_and_perf(options):
    steps = ["deadlock", "trace", "ready", "serve"]
    command = [built("tests/supervise/deny"), "--kill", PLAIN_TOOL, "run", *options.split()]
    with subprocess.Popen(
        [*command, built("tests/supervise/subject"), *steps],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline()
        if "hang" in options:
            wait_until(dumps)
        process.stdin.close()
        assert process.wait(timeout=60) == 0
