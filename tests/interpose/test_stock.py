"""Programs that know nothing of lastlap, as Debian ships them, under `run --record all`."""

import os
import re
import socket
from pathlib import Path

import pytest

from support import dumps, need, run
from support.recorded import here, record, supervised, wait_until
from support.reports import report, report_text

PYTHON = "/usr/bin/python3"
GLIB_TESTS = Path("/usr/libexec/installed-tests/glib")


def connect(path):
    client = socket.socket(socket.AF_UNIX)
    if client.connect_ex(str(path)) == 0:
        return client
    client.close()
    return None


def test_the_report_of_redis_shows_the_command_that_crashed_it(monkeypatch):
    need("redis-server")
    monkeypatch.chdir(here())
    options = "--port 0 --unixsocket redis.sock --enable-debug-command yes --logfile redis.log"
    # Its own crash handler would test all of its memory.
    server = ["redis-server", *options.split(), "--crash-memcheck-enabled", "no"]
    with supervised("--record", "all", "--", *server) as process:
        with wait_until(lambda: connect("redis.sock")) as client:
            client.sendall(b"SET greeting hello\r\n")
            assert client.recv(100) == b"+OK\r\n"
            client.sendall(b"DEBUG SEGFAULT\r\n")
            assert process.wait(timeout=100) < 0
    (dump,) = dumps()
    found = report(dump)
    assert found["last_input"]["text"] == "DEBUG SEGFAULT\r\n"
    assert found["last_input"]["file"].startswith("unix redis.sock->")
    assert found["heap"] is None
    assert "DEBUG SEGFAULT" in report_text(dump).split("\n\n")[1]


def assert_same(outcomes, *command):
    """`outcomes` picks the tests' results from the output."""
    plain = run(*command, status=None, cwd=here(), timeout=3000)
    recorded = record("all", *command, timeout=3000)
    expected = outcomes(plain.stdout + plain.stderr)
    assert expected and outcomes(recorded.stdout + recorded.stderr) == expected
    assert recorded.returncode == plain.returncode


def python_tests(*names):
    if (
        not os.path.exists(PYTHON)
        or run(PYTHON, "-c", "import test.test_os", status=None).returncode
    ):
        pytest.skip("Python's own tests are not installed")
    pattern = re.compile(r"^(?:FAIL|ERROR): .*|^Ran \d+ tests|^OK.*|^FAILED.*", re.MULTILINE)
    for name in names:
        assert_same(pattern.findall, PYTHON, "-B", "-m", "unittest", *name.split())


def glib_tests(*names):
    if not GLIB_TESTS.exists():
        pytest.skip("GLib's own tests are not installed")
    pattern = re.compile(r"^(?:not )?ok .*", re.MULTILINE)
    for name in names:
        assert_same(pattern.findall, GLIB_TESTS / name)


def test_some_of_pythons_own_tests_pass_as_they_do_without():
    python_tests("test.test_fileio test.test_posix.PosixTester")


def test_some_of_glibs_own_tests_pass_as_they_do_without():
    glib_tests("fileutils", "spawn-singlethread", "io-channel")


@pytest.mark.long
@pytest.mark.timeout(7200)
def test_pythons_tests_of_the_system_pass_as_they_do_without():
    """Of subprocess only a part: test_pass_fds_redirected sees the descriptor of the arena."""
    names = """io os posix subprocess.ProcessTestCase threading signal select mmap tempfile shutil
        fork1 ctypes"""
    python_tests(*(f"test.test_{name}" for name in names.split()))


@pytest.mark.long
@pytest.mark.timeout(7200)
def test_glibs_tests_of_the_system_pass_as_they_do_without():
    names = """fileutils io-channel mainloop mappedfile mem-overflow mutex rec-mutex rwlock cond
        once private slice spawn-multithreaded spawn-singlethread thread asyncqueue unix"""
    glib_tests(*names.split())
