"""`export --to pcapng`, read back by tshark."""

import re
from datetime import datetime

import pytest

from export.subjects import cut_a_ring, export, record
from support import PLAIN_TOOL, built, dumps, events, lastlap, need, run
from support.reports import compile_program, crash

FIELDS = "udp.dstport frame.cap_len frame.len frame.interface_name frame.time_epoch frame.comment"


@pytest.fixture(autouse=True)
def wireshark():
    need("tshark", "capinfos")


def frames(capture):
    options = [word for field in FIELDS.split() for word in ("-e", field)]
    output = run("tshark", "-n", "-r", capture, "-T", "fields", *options).stdout
    return [line.split("\t") for line in output.splitlines()]


def test_each_frame_is_its_own_bytes_or_its_kept_head_or_empty(tmp_path):
    dump = record("frames")
    capture = export("pcapng", tmp_path / "out.pcapng", dump)
    found = frames(capture)

    assert [(port, size, re.search(r"state (\w+)", note)[1]) for port, size, *_, note in found] == [
        ("40001", "200", "intact"),
        ("40002", "200", "head_intact"),
        ("40003", "200", "unverified"),
        ("40004", "64", "changed"),
        ("", "0", "changed"),
        ("40006", "64", "recycled"),
        ("40007", "200", "head_intact"),
        ("", "0", "recycled"),
        ("40009", "200", "unverified"),
        ("", "0", "omitted"),
        ("40011", "200", "intact"),
    ]
    assert bytes([49999 & 0xFF]) * 8 not in capture.read_bytes()

    traced = [event for event in events(dump) if event["name"] in ("net.rx", "net.tx")]
    for (_, _, length, interface, time, comment), event in zip(found, traced, strict=True):
        seconds = int(datetime.fromisoformat(event["time"][:19] + "+00:00").timestamp())
        assert time == f"{seconds}{event['time'][19:-1]}"
        doubts = {"head_intact": " (UNVERIFIED after the head)", "unverified": " (UNVERIFIED)"}
        doubt = doubts.get(re.search(r"state (\w+)", comment)[1], "")
        assert (length, interface) == ("200", event["name"] + doubt)
        assert comment.startswith(f"thread {event['tid']} (subject), ")
    assert found[0][-1].endswith(" port=40001")


def test_losses_and_damage_are_the_captures_comments(tmp_path):
    dump = record("frames")
    cut_a_ring(dump)
    capture = export("pcapng", tmp_path / "out.pcapng", dump, status=3)

    comments = run("capinfos", "-k", capture).stdout
    assert "lost 1 extras" in comments
    assert re.search(r"damage: .*ring-\d+: offset \d+", comments)


def test_a_killed_process_gives_its_kept_heads(tmp_path):
    run(built("tests/export/subject"), "killed", status=-9)
    lastlap("recover")
    ((port, size, *_, comment),) = frames(export("pcapng", tmp_path / "out.pcapng", *dumps()))
    assert (port, size) == ("40001", "64")
    assert "state gone, kept head only" in comment


def test_a_dump_without_frames_gives_an_empty_capture_and_says_why(tmp_path):
    result = lastlap("export", "--to", "pcapng", "-o", tmp_path / "out.pcapng", record("crash"))
    assert "no reference is marked LAP_ETHERNET" in result.stderr
    assert frames(tmp_path / "out.pcapng") == []


def test_memory_does_not_grow_with_the_dump(tmp_path):
    need("/usr/bin/time")
    (tmp_path / "big.c").write_text(
        """#include <lastlap.h>
        static char frames[30000][1500];
        int main(void) {
            lap_start(0);
            for (int i = 0; i < 30000; i++)
                LAP_TRACE("rx", LAP_REF_WITH("frame", frames[i], 1500, LAP_ETHERNET));
            return lap_snapshot(0);
        }"""
    )
    limits = {"LASTLAP_RING": "4M", "LASTLAP_REF_BUDGET": "64M"}
    dump = crash(program=compile_program(tmp_path / "big", "big.c"), env=limits)
    capture = tmp_path / "big.pcapng"
    command = [PLAIN_TOOL, "export", "--to", "pcapng", "-o", capture, dump]
    peak_kib = int(run("/usr/bin/time", "-f", "%M", *command).stderr)
    assert capture.stat().st_size > 45_000_000 and peak_kib < 24 << 10
