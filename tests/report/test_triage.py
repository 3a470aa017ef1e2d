"""`triage`: many dumps, grouped by their bug."""

import json
import os
import shutil

from support import built, dumps, lastlap
from support.reports import CRASHER, compile_program, crash, report


def triage(*arguments, **options):
    output = lastlap("triage", "--json", *arguments, **options).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_groups_have_counts_times_and_an_example():
    plain = [crash("plain") for _ in range(3)]
    crash("assertion")
    first, second = triage(plain[0].parent)
    facts = [report(dump) for dump in plain]
    assert (first["count"], second["count"]) == (3, 1)
    assert first["frames"] == ["poke", "store", "handle", "plain", "main"]
    assert (second["title"], second["frames"]) == ("SIGABRT", ["assertion", "main"])
    assert (first["first"], first["last"]) == (facts[0]["time"], facts[2]["time"])
    assert (first["example"], first["signature"]) == (str(plain[2]), facts[0]["signature"])

    text = lastlap("triage", *dumps(), plain[0].parent).stdout
    assert text.startswith("4 dumps in 2 groups\n\n3 dumps: SIGSEGV in poke < store < handle")


def test_a_signature_holds_across_rebuilds(tmp_path):
    (tmp_path / "moved.c").write_text("\n" * 7 + "int pad() { return 1; }" + CRASHER.read_text())
    rebuilt = compile_program(tmp_path / "version2", "-O0", "-no-pie", "moved.c")
    for way in ("plain", "double_free", "overflow"):
        crash(way)
        crash(way, program=rebuilt)
    groups = triage(dumps()[0].parent)
    assert [(group["count"], group["builds"]) for group in groups] == [(2, 2)] * 3


def test_the_depth_of_a_recursion_and_the_place_of_an_overflow_do_not_matter():
    for depth in (0, 2, 40):
        crash("recursion", depth)
    for _ in range(8):
        crash("overflow")
    groups = triage(dumps()[0].parent)
    assert [group["count"] for group in groups] == [8, 3]
    assert groups[0]["frames"] == ["ping", "pong"]


def test_frames_without_names_still_group_across_address_randomisation(tmp_path):
    program = shutil.copy(built("tests/report/crasher"), tmp_path)
    for way in ("plain", "plain", "null_call"):
        crash(way, program=program)
    os.remove(program)
    groups = triage(dumps()[0].parent)
    assert [(group["count"], group["named"]) for group in groups] == [(2, False), (1, False)]


def test_packs_and_scrubbed_packs_join_their_dumps_group(tmp_path):
    dump = crash("in_handler")
    (tmp_path / "fleet/host").mkdir(parents=True)
    lastlap("pack", dump, "-o", tmp_path / "fleet/host/one.tar.zst")
    lastlap("pack", "--scrub", dump, "-o", tmp_path / "fleet/renamed")
    (tmp_path / "fleet/README").write_text("not a dump")
    assert [group["count"] for group in triage(dump, tmp_path / "fleet")] == [3]


def test_bad_dumps_are_named_and_do_not_stop_it(tmp_path):
    folder = crash("plain").parent
    for name, file, content in (("a", "metadata", b"junk"), ("b", "process", b"\xff" * 99)):
        (shutil.copytree(dumps()[0], folder / name) / file).write_bytes(content)
    (folder / "c.tar.zst").write_bytes(b"junk")
    result = lastlap("triage", folder, tmp_path / "missing", status=3)
    assert result.stdout.startswith("1 dump in 1 group; 3 could not be read")
    assert all(f"/{name}" in result.stderr for name in ("a/", "b:", "c.tar.zst", "missing"))
    assert "found no dump" in lastlap("triage", folder / "a", status=1).stderr
