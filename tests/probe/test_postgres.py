"""A stock, stripped server: the last queries of a backend that crashes, by its USDT markers."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from support import PLAIN_TOOL, lastlap, run
from support.probes import subject


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@pytest.fixture
def folder():
    """One that another user can reach: postgres refuses to run as root."""
    with tempfile.TemporaryDirectory(prefix="lastlap-") as name:
        if os.getuid() == 0:
            shutil.chown(name, "nobody")
        yield Path(name)


@pytest.mark.long
def test_a_crash_report_shows_the_last_queries(folder):
    subject("server")
    program = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None)
    if not program:
        pytest.skip("postgresql is not installed")
    nobody = pwd.getpwnam("nobody")
    user = {"user": nobody.pw_uid, "group": nobody.pw_gid} if os.getuid() == 0 else {}
    if run("test", "-x", PLAIN_TOOL, status=None, **user).returncode:
        pytest.skip("the user nobody cannot reach this build")
    run(program.with_name("initdb"), "-N", "-U", "test", "data", cwd=folder, **user)

    probe = "usdt:postgresql:query__start { query=str($1) }"
    postgres = [program, "-D", "data", "-k", folder, "-c", "listen_addresses="]
    postgres += ["-c", "restart_after_crash=off"]
    command = [PLAIN_TOOL, "run", "-o", folder / "dumps", "--probe", probe, "--", *postgres]
    environment = {**os.environ, "LASTLAP_ARENA_DIR": str(folder / "arenas")}
    with subprocess.Popen(command, cwd=folder, env=environment, **user) as server:
        try:
            psql = [program.with_name("psql"), "-qAt", "-h", folder, "postgres", "test"]
            wait_for(lambda: run(*psql, "-c", "select 1", status=None).returncode == 0)
            script = "create table t (a int);\nselect pg_backend_pid() as p \\gset\n"
            run(*psql, input=script + "\\setenv P :p\n\\! kill -SEGV $P\n")
            (metadata,) = wait_for(lambda: list(folder.glob("dumps/[!.]*/metadata")))
        finally:
            server.send_signal(signal.SIGQUIT)
    report = lastlap("report", metadata.parent).stdout
    assert 'probe.query__start  query="create table t (a int);"' in report
    assert 'query="select pg_backend_pid() as p "' in report
