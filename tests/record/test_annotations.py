"""lap_annotate() and LASTLAP_ANNOTATE, as far as the dump."""

import json
import re
import signal

from support import built, dumps, events, lastlap, need, run
from support.reports import report, report_text


def annotations(scenario, **options):
    result = run(built("tests/record/annotations"), scenario, **options)
    if not dumps():
        lastlap("recover")
    (dump,) = dumps()
    found = [event["fields"] for event in events("-e", "lastlap.annotation", dump)]
    assert len(found) == len({fields["key"] for fields in found})
    return {fields["key"]: fields["value"] for fields in found}, result.stderr


def test_a_crash_has_the_latest_values():
    found, _ = annotations("crash", status=-signal.SIGSEGV)
    assert found == {"version": "early", "phase": "two \033[2J"}


def test_they_outlive_sigkill():
    found, _ = annotations("killed", status=-signal.SIGKILL)
    assert found == {"version": "early", "phase": "two \033[2J"}


def test_the_environment_is_read_as_people_type_it():
    typed = f"\ufeff version = 1.4 ;; url=a=b\\;c\r\nbare; phase=zero;long={'x' * 256};"
    found, said = annotations("crash", status=-signal.SIGSEGV, env={"LASTLAP_ANNOTATE": typed})
    assert found == {"version": "1.4", "url": "a=b;c", "phase": "two \033[2J"}
    assert "'bare' is ignored: it is not KEY=VALUE" in said and "'long=xx" in said


def test_limits_are_as_stated():
    found, _ = annotations("limits")
    assert len(found) == 64 and found["x" * 63] == "x" * 255 and found["key0"] == "changed"


def test_threads_may_annotate_at_once():
    found, _ = annotations("threads")
    assert found == {"version": "early", **dict.fromkeys(["a", "b", "c", "shared"], "300")}


def test_a_child_has_those_of_the_fork_and_its_own():
    assert annotations("child")[0] == {"version": "early", "role": "child"}


def test_reports_triage_and_exports_show_them(tmp_path):
    need("zstd")
    for version in ("1.10", "1.9", "1.10"):
        typed = {"LASTLAP_ANNOTATE": f"version={version}"}
        run(built("tests/record/annotations"), "crash", status=-signal.SIGSEGV, env=typed)
    newest = {"phase": "two \033[2J", "version": "1.10"}

    assert report(dumps()[-1])["annotations"] == newest
    text = report_text(dumps()[-1])
    assert re.search(r"about +phase=two .*\[2J  version=1.10\n", text) and "\033" not in text
    assert "version: since 1.9 (1), 1.10 (2)\n" in lastlap("triage", dumps()[0].parent).stdout
    group = json.loads(lastlap("triage", "--json", dumps()[0].parent).stdout)
    versions = [(entry["value"], entry["count"]) for entry in group["annotations"]["version"]]
    assert versions == [("1.9", 1), ("1.10", 2)]

    lastlap("export", "--to", "ndjson", "-o", tmp_path / "rows", dumps()[-1])
    (rows,) = (tmp_path / "rows").rglob("*.zst")
    row = json.loads(run("zstd", "-dc", rows).stdout.splitlines()[0])
    assert json.loads(row["annotations"]) == newest
    lastlap("pack", "--scrub", "-o", tmp_path / "scrubbed", dumps()[-1])
    assert report(tmp_path / "scrubbed")["annotations"] == newest
