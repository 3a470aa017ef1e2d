"""run --together, --dump-on-failure, --on-dump and --annotate."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from supervise.subjects import PLAIN, SUBJECT, arenas, only_dump, wait_until
from support import TOOL, built, dumps, events, lastlap, run
from support.reports import functions, report, report_text

PIPELINE = built("tests/crash/pipeline")
KINDS = {"crash": "signal", "kill": "killed", "exit": "exit"}


@pytest.fixture(autouse=True)
def one_clock(monkeypatch):
    """Events of different processes lie microseconds apart, and must not be estimated."""
    monkeypatch.setenv("LASTLAP_CLOCK", "monotonic")


def story(path):
    """The program's events on the incident's one timeline."""
    found = [event for event in events(path) if not event["name"].startswith("lastlap.")]
    return [(event["name"], event["fields"].get("message")) for event in found]


def check_incident(path, end, others):
    result = report(path)
    first, *peers = result["incident"]["processes"]
    assert (result["cause"]["kind"], first["kind"]) == (KINDS[end], KINDS[end])
    assert sorted(peer["comm"] for peer in peers) == others
    last = [(event["name"], event["fields"]["message"]) for event in result["incident"]["events"]]
    assert last[-3:] == [("planner.got", 4), ("sensor.send", -1), ("fusion.got", -1)]
    told = story(path)
    assert (
        told[:17]
        == [
            (name, message)
            for message in (0, 1, 2, 3, 4, -1)
            for name in ("sensor.send", "fusion.got", "planner.got")
        ][:17]
    )
    # Only a kill gives the others time to react.
    assert len(told) == 17 or end == "kill" or "signal" in [peer["kind"] for peer in peers]


@pytest.mark.parametrize("end", KINDS)
def test_a_dump_of_one_process_is_a_dump_of_all(end):
    lastlap("run", "--together", "--dump-on-failure", PIPELINE, "all", end, status=1)
    assert list(only_dump().parent.iterdir()) == [only_dump()] and not arenas()
    check_incident(only_dump(), end, ["pipeline", "planner", "sensor"])
    assert "of 4 processes" in report_text() and "sensor.send" in report_text()


def test_a_crash_that_follows_is_part_of_the_same_incident():
    lastlap("run", "--together", PIPELINE, "all", "crash cascade", status=1)
    check_incident(only_dump(), "crash", ["pipeline", "planner", "sensor"])
    assert "planner crashed with SIGABRT" in report_text()


@pytest.mark.parametrize("end", ["crash", "kill"])
def test_services_that_are_started_apart_join_by_a_name(end):
    pipes = [os.pipe() for _ in range(3)]
    services = [
        subprocess.Popen(
            [TOOL, "run", "--together=car", PIPELINE, role, end],
            stdin=pipes[i][0],
            stdout=pipes[(i + 1) % 3][1],
        )
        for i, role in enumerate(["sensor", "fusion", "planner"])
    ]
    for fd in sum(pipes, ()):
        os.close(fd)
    death = -signal.SIGSEGV if end == "crash" else -signal.SIGKILL
    assert [service.wait(timeout=60) for service in services] == [1, death, 1]
    check_incident(only_dump(), end, ["planner", "sensor"])


def test_an_incident_is_one_unit_for_pack_triage_and_the_quota(tmp_path):
    lastlap("run", "--together", PIPELINE, "all", "crash", status=1)
    first = only_dump()
    lastlap("pack", first, "-o", tmp_path / "whole.tar.zst")
    lastlap("pack", "--scrub", tmp_path / "whole.tar.zst", "-o", tmp_path / "scrubbed.tar.zst")
    for pack in ("whole.tar.zst", "scrubbed.tar.zst"):
        check_incident(tmp_path / pack, "crash", ["pipeline", "planner", "sensor"])
    for path in (first.parent, tmp_path / "whole.tar.zst"):
        triage = lastlap("triage", path).stdout
        assert "SIGSEGV" in triage and "peer" not in triage
    scrubbed = events(tmp_path / "scrubbed.tar.zst")
    assert {e["pid"] for e in scrubbed if e["name"] == "lastlap.frames"} == {
        e["pid"] for e in scrubbed
    }

    for _ in range(2):
        lastlap("run", "--together", PIPELINE, "all", "crash", status=1, env={"LASTLAP_QUOTA": 1})
    assert len(list(first.parent.iterdir())) == 2


def test_without_together_a_process_is_dumped_alone():
    lastlap("run", PIPELINE, "all", "crash", status=1)
    assert report(only_dump())["incident"] is None


def test_a_failure_is_dumped_with_its_stack_and_references():
    script = f"printf '\\377\\377\\377\\377' | '{PIPELINE}' fusion exit; exit $?"
    lastlap("run", "--dump-on-failure", "sh", "-c", script, status=3)
    result = report(only_dump())
    assert (result["cause"]["kind"], result["cause"]["exit_status"]) == ("exit", 3)
    assert "fusion" in functions(result["threads"][0])
    assert "exited with status 3" in report_text() and "not a distance" in report_text()


def test_so_is_a_status_that_main_returns():
    lastlap("run", "--dump-on-failure", "false", status=1)
    cause = report(only_dump())["cause"]
    assert cause["exit_status"] == 1 and cause["tid"] and not arenas()


def test_success_is_not():
    lastlap("run", "--dump-on-failure", "sh", "-c", "true; exit 256")
    assert not dumps() and not arenas()


def noting(path):
    return f"sh -c 'echo \"$LD_PRELOAD$1\" >> {shlex.quote(str(path))}' hook"


def noted(path):
    wait_until(lambda: path.exists() and len(path.read_text().splitlines()) >= len(dumps()))
    return sorted(map(Path, path.read_text().splitlines()))


def test_the_hook_runs_once_for_each_dump_and_its_path_meets_no_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("LASTLAP_DIR", str(tmp_path / "a; $(b) 'c"))
    script = f"'{PLAIN}' fault; '{SUBJECT}' trace die; true"
    lastlap("run", "--on-dump", noting(tmp_path / "notes"), "sh", "-c", script)
    assert len(dumps()) == 2 and noted(tmp_path / "notes") == sorted(dumps())


def test_and_once_for_an_incident(tmp_path):
    hook = noting(tmp_path / "notes")
    lastlap("run", "--together", "--on-dump", hook, PIPELINE, "all", "crash cascade", status=1)
    assert noted(tmp_path / "notes") == [only_dump()]


def test_and_for_those_of_recover(tmp_path):
    run(SUBJECT, "start", "trace", "die", status=-9)
    lastlap("recover", "--on-dump", noting(tmp_path / "notes"))
    assert noted(tmp_path / "notes") == [only_dump()]


def test_a_hook_that_cannot_run_loses_nothing():
    result = lastlap("run", "--on-dump", "no-such-hook", PLAIN, "fault", status=-signal.SIGSEGV)
    assert "cannot run no-such-hook" in result.stderr and only_dump()


def test_one_that_hangs_holds_nothing_up():
    result = lastlap("run", "--on-dump", "sh -c 'exec sleep 600'", PLAIN, status=-signal.SIGSEGV)
    os.kill(int(result.stderr.rsplit("process ", 1)[1]), signal.SIGKILL)
    assert only_dump()


@pytest.mark.parametrize(
    "option, value",
    [("--on-dump", "a | b"), ("--on-dump", ""), ("--annotate", "version"), ("--together", "a/b")],
)
def test_a_bad_option_is_refused_before_the_command_starts(option, value):
    result = lastlap("run", f"{option}={value}", "echo", "ran", status=125)
    assert option in result.stderr and not result.stdout


def test_annotations_reach_the_dump():
    options = ["--annotate", "version=1.4", "--annotate", "note=a; b=c"]
    lastlap("run", *options, PLAIN, status=-signal.SIGSEGV, env={"LASTLAP_ANNOTATE": "site=north"})
    assert report(only_dump())["annotations"] == {
        "version": "1.4",
        "note": "a; b=c",
        "site": "north",
    }
