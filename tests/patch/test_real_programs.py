"""Stock programs with every function hooked that has a symbol."""

import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support import TOOL, dumps, events, lastlap, need, run
from support.calls import run_calls, subject

PYTHON = "/usr/bin/python3"


@pytest.fixture(autouse=True)
def can_patch():
    subject("everywhere")


def test_sqlite_gives_the_same_answers():
    need("sqlite3")
    script = """
        create table t(a integer primary key, b text, c real);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 3000)
            insert into t select i, printf('%x', i * 7919), i / 7.0 from n;
        create index i on t(b);
        select count(*), sum(c), max(b), json_group_array(a % 3) like '[1%' from t where b > '5';
        select b, rank() over (order by c desc) from t where b glob '*ff*' limit 5;
        pragma integrity_check;
    """
    late = ["--slow", "call.sqlite3PagerClose=1ns"]  # For a dump.
    result = run_calls("*", "sqlite3", input=script, status=0, options=late)
    assert result.stdout == run("sqlite3", input=script).stdout
    assert result.stdout.endswith("ok\n")
    assert {"sqlite3BtreeClose", "sqlite3PagerClose"} <= last_functions()


def last_functions():
    return {event["name"].removeprefix("call.") for event in events(dumps()[-1], "-e", "call.*")}


def test_lua_shows_the_calls_before_its_end():
    need("lua5.4")
    script = 'print(pcall(error, "x")) io.flush() io.popen("kill -ABRT $PPID"):read("a")'
    assert run_calls("lua5*!*", "lua5.4", "-e", script).stdout == "false\tx\n"
    assert {"lua_pcallk", "lua_error", "luaL_checklstring"} <= last_functions()


def test_python_passes_a_test_of_its_own():
    need(PYTHON)
    script = (
        "import doctest, json, os, statistics\n"
        "print([doctest.testmod(module).failed for module in (json, statistics)], flush=True)\n"
        "os.abort()"
    )
    assert run_calls("*", PYTHON, "-c", script).stdout == "[0, 0]\n"
    assert "PyObject_Vectorcall" in last_functions() | switched_off()


def switched_off():
    return {event["fields"]["function"] for event in events(dumps()[-1], "-e", "calls.*")}


def test_the_crash_report_of_stock_redis_shows_its_last_calls(tmp_path):
    need("redis-server")
    path = tmp_path / "r"
    options = ["--port", "0", "--unixsocket", path.name, "--enable-debug-command", "yes"]
    command = [TOOL, "run", "--calls", "*", "--", "redis-server", *options, "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        folder = os.open(tmp_path, os.O_PATH)  # The whole path may be too long for a socket.
        with socket.socket(socket.AF_UNIX) as client:
            while client.connect_ex(f"/proc/self/fd/{folder}/r") and server.poll() is None:
                time.sleep(0.01)
            client.sendall(b"debug segfault\r\n")
            assert server.wait() == -signal.SIGSEGV
        os.close(folder)
    calls = json.loads(lastlap("report", "--json", dumps()[-1]).stdout)["threads"][0]["calls"]
    assert [call["function"] for call in calls if call["open"]][-2:] == ["call", "debugCommand"]


PYTHON_TESTS = """
    array ast bisect bytes call class collections coroutines ctypes decimal descr dict exceptions
    float functools gc generators grammar heapq itertools json list long math pickle re set sort
    struct sys_settrace threading tuple types unicode weakref zlib
"""


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_python_passes_its_test_suite(tmp_path):
    need(PYTHON)
    if run(PYTHON, "-c", "import test.test_grammar", status=None).returncode:
        pytest.skip("libpython3-testsuite is not installed")
    tests = ["test_" + name for name in PYTHON_TESTS.split()]
    result = run_calls("*", PYTHON, "-m", "test", *tests, status=0, cwd=tmp_path, timeout=1700)
    assert "SUCCESS" in result.stdout


@pytest.mark.long
def test_lua_passes_its_test_suite():
    need("lua5.4")
    folder = Path(os.environ.get("LASTLAP_LUA_TESTS", "/nonexistent"))
    if not folder.exists():
        pytest.skip("no package has Lua's tests: LASTLAP_LUA_TESTS names their folder")
    result = run_calls("*", "lua5.4", "-e_U=true", "all.lua", status=0, cwd=folder)
    assert "final OK" in result.stdout
