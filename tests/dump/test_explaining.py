"""What a dump keeps to explain a crash, and what the report makes of it."""

import errno
import re

import pytest

from support import built, lastlap, need, run
from support.recording import Subject
from support.reports import crash, report, report_text


@pytest.fixture
def regions():
    return Subject([built("tests/dump/subject")]).crash("regions")


def test_globals_tls_and_what_pointers_lead_to_are_kept_without_their_secrets(regions):
    held = {"globals": b"", "tls": b"", "pointed": b""}
    for region in regions.fields("lastlap.region"):
        held[region["what"]] += bytes.fromhex(region["memory"])
    assert b"GLOBALSHOWN" in held["globals"]
    assert b"TLSSHOWN" in held["tls"]
    assert b"HEAPSHOWN" in held["pointed"]
    for hidden in b"GLOBALHIDDEN", b"TLSHIDDEN", b"HEAPHIDDEN", b"VARIABLE=":
        assert not regions.holds(hidden)


def test_errno_is_reported(regions):
    assert report(regions.path)["threads"][0]["errno"] == errno.EDOM
    assert f"errno = {errno.EDOM} (" in report_text("--full", regions.path)


def test_scrubbing_removes_all_of_it(regions, tmp_path):
    need("zstd")
    packed = tmp_path / "pack"
    lastlap("pack", "--scrub", "-o", packed, regions.path)
    assert b"SHOWN" not in run("zstd", "-dc", packed, text=False).stdout
    thread = report(packed)["threads"][0]
    assert thread["errno"] is None and thread["variables"] == []


def test_last_words_are_reported_and_scrubbed(tmp_path):
    need("zstd")
    dump = crash("assertion", program=built("tests/dump/subject"))
    assert '"last words"\' failed' in report(dump)["cause"]["message"]
    assert re.search(r"^  said +subject: .*last words", report_text(dump), re.M)
    lastlap("pack", "--scrub", "-o", tmp_path / "pack", dump)
    assert b"last words" not in run("zstd", "-dc", tmp_path / "pack", text=False).stdout


def test_globals_stay_within_a_sixteenth_of_the_budget():
    dump = Subject([built("tests/dump/subject")]).crash("regions", env={"LASTLAP_REF_BUDGET": "4K"})
    kept = [it["memory"] for it in dump.fields("lastlap.region") if it["what"] == "globals"]
    assert 0 < len("".join(kept)) // 2 <= 256


def variables(dump):
    thread = report(dump)["threads"][0]
    names = {frame["number"]: frame["function"] for frame in thread["stack"]}
    return {(names[it["frame"]], it["name"]): it for it in thread["variables"]}


FRAMES = ["check", "fill", "route", "main"]
TRUTH = {
    ("check", "limit"): 21,
    ("check", "excess"): 20,
    ("fill", "span"): {"start": 7, "end": 28},
    ("fill", "phase"): "CLOSING",
    ("fill", "calls"): 1,
    ("fill", "fee"): -3,
    ("fill", "width"): 21,
    ("route", "attempt"): 7,
    ("route", "tries"): [1, 2, 3],
    ("main", "count"): 1,
}


def test_unoptimised_frames_have_all_their_variables():
    dump = crash(program=built("tests/dump/variables_O0"))
    found = variables(dump)
    assert {key: found[key]["value"] for key in TRUTH} == TRUTH
    assert {name for function, name in found if function == "main"} == {"count", "words", "order"}
    assert found["fill", "venue"]["target"] == "exchange" and found["fill", "venue"]["argument"]
    assert found["check", "order"]["target"] == {"quantity": 41, "item": "bolts"}
    assert re.search(r"with +limit = 21, order = 0x\w+, excess = 20\n", report_text(dump))
    assert '-> "exchange"' in report_text("--full", dump)


def test_optimised_frames_have_the_variables_that_gdb_finds(tmp_path):
    need("gdb")
    program = built("tests/dump/variables_O2")
    found = variables(dump := crash(program=program))
    lastlap("export", "--to", "core", "-o", tmp_path / "core", dump)
    known = 0
    commands = []
    for function, name in TRUTH:
        commands += ["-ex", f"frame {FRAMES.index(function)}", "-ex", f"print {name}"]
    shown = run("gdb", "-nx", "-batch", *commands, program, tmp_path / "core").stdout
    for (key, truth), theirs in zip(
        TRUTH.items(), re.findall(r"^\$\d+ = (.*)", shown, re.M), strict=True
    ):
        if "optimized out" not in theirs:
            assert found[key]["value"] == truth, (key, theirs)
            known += 1
        elif not isinstance(truth, dict):
            assert found[key]["value"] in (None, truth), key
    assert known >= 5


def test_a_core_has_the_programs_globals(regions, tmp_path):
    need("gdb")
    lastlap("export", "--to", "core", "-o", tmp_path / "core", regions.path)
    commands = ["-ex", "print/s (char *)global_text", "-ex", "print cells[2000]"]
    shown = run("gdb", "-nx", "-batch", *commands, built("tests/dump/subject"), tmp_path / "core")
    assert '"GLOBALSHOWN"' in shown.stdout and r"= '\000' <repeats 15 times>" in shown.stdout


def test_a_core_without_the_globals_does_not_fill_them_from_the_file(tmp_path):
    need("gdb")
    program = built("tests/dump/variables_O0")
    lastlap("pack", "--scrub", "-o", tmp_path / "pack", crash(program=program))
    lastlap("export", "--to", "core", "-o", tmp_path / "core", tmp_path / "pack")
    shown = run(
        "gdb", "-nx", "-batch", "-ex", "print sink", program, tmp_path / "core", status=None
    )
    assert "$1 = 0\n" in shown.stdout or "Cannot access memory" in shown.stderr
