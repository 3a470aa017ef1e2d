"""Root works on another user's arena, and that user gains nothing. Containers share a folder."""

import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from supervise.subjects import (
    NOBODY,
    SUBJECT,
    arenas,
    needs_root,
    only_dump,
    sample,
    started,
    supervised,
    wait_until,
    finish,
)
from support import PLAIN_TOOL, dumps, lastlap, need, run

pytestmark = needs_root


@pytest.fixture
def home(monkeypatch):
    """A folder of nobody's, which holds the arenas. pytest's own are closed to other users."""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        monkeypatch.setenv("LASTLAP_ARENA_DIR", f"{folder}/arenas")
        yield Path(folder)


def as_nobody(home, *arguments, **options):
    tool = shutil.copy(PLAIN_TOOL, home)
    return run(
        tool, *arguments, user=NOBODY, group=NOBODY, env={"LASTLAP_DIR": home / "dumps"}, **options
    )


@pytest.mark.parametrize("command", ["snapshot", "recover"])
def test_the_arena_chooses_neither_roots_folder_nor_its_quota(home, tmp_path, monkeypatch, command):
    monkeypatch.delenv("LASTLAP_DIR")
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for folder in [tmp_path / "planted"] * 2 + [tmp_path / "lastlap"] * 2:
        wishes = {"LASTLAP_DIR": folder, "LASTLAP_QUOTA": 1}
        with started(SUBJECT, "nobody", "start", "trace", "ready", "serve", env=wishes) as process:
            if command == "recover":
                process.kill()
                process.wait()
            lastlap(command, process.pid)
    assert not (tmp_path / "planted").exists()
    assert [dump.stat().st_uid for dump in (tmp_path / "lastlap").iterdir()] == [0] * 4


def test_links_and_special_files_among_the_arenas_are_not_followed(home, tmp_path):
    run(SUBJECT, "start", "trace", "die", env={"LASTLAP_ARENA_DIR": tmp_path / "roots"}, status=-9)
    (roots,) = (tmp_path / "roots").iterdir()
    (home / "arenas").mkdir()
    (home / "arenas/link.arena").symlink_to(roots)
    os.mkfifo(home / "arenas/pipe.arena")
    assert lastlap("recover").stderr.count("regular file") == 2
    (home / "linked").symlink_to(roots.parent)
    lastlap("recover", env={"LASTLAP_ARENA_DIR": home / "linked"})
    assert roots.exists() and not dumps()


def test_a_user_cannot_look_into_roots_process(home):
    with started(SUBJECT, "start", "trace", "ready", "serve") as process:
        for command in (["snapshot", process.pid], ["disable", process.pid, "*"]):
            assert "another user" in as_nobody(home, *command, status=1).stderr


def test_denied_memory_still_gives_events_and_heads(home):
    steps = ["nobody", "start_always", "trace", "undumpable", "ready", "serve"]
    with started(SUBJECT, *steps) as process:
        result = as_nobody(home, "snapshot", process.pid)
    checked = sample(result.stdout.rstrip("\n"))["checked"]
    assert "may not read" in result.stderr
    assert (checked["state"], checked["head"]) == ("unreadable", "6d" * 64)


def test_root_is_given_no_memory_of_a_users_undumpable_process(home):
    with started(SUBJECT, "nobody", "start", "trace", "undumpable", "ready", "serve") as process:
        lastlap("snapshot", process.pid)
    assert sample(only_dump())["checked"]["state"] == "omitted"


def test_run_watches_a_child_that_gives_up_root(home):
    os.chmod(home, 0o1777)
    with supervised(
        "--hang 50ms", "child nobody deadlock trace ready serve", env={"LASTLAP_ARENA_DIR": home}
    ) as process:
        wait_until(dumps)
        assert finish(process) == 0
    assert only_dump().stat().st_uid == 0


def test_containers_with_equal_pids_are_told_apart():
    need("unshare")
    contain = ["unshare", "--pid", "--mount-proc", "--kill-child"]
    if run(*contain, "true", status=None).returncode:
        pytest.skip("no pid namespaces here")
    command = [*contain, SUBJECT, "start", "trace", "ready", "serve"]
    with started(*command) as first, started(*command) as second:
        assert first.subject == second.subject == 1
        pids = [json.loads(line)["pid"] for line in lastlap("ps", "--json").stdout.splitlines()]
        assert len(set(pids) - {1}) == 2
        for pid, container in zip(pids, (first, second)):
            dump = lastlap("snapshot", pid).stdout.rstrip("\n")
            assert sample(dump)["checked"]["state"] == "intact"
            container.kill()
        wait_until(lambda: lastlap("ps", "--pids").stdout == "")
    lastlap("recover")
    assert (len(dumps()), arenas()) == (4, [])


def test_run_works_as_the_first_process_of_a_container():
    need("unshare")
    contain = ["unshare", "--pid", "--mount-proc", "--fork"]
    if run(*contain, "true", status=None).returncode:
        pytest.skip("no pid namespaces here")
    run(*contain, PLAIN_TOOL, "run", SUBJECT, "trace", "die", status=128 + signal.SIGKILL)
    assert sample(only_dump())["size"] == 3
