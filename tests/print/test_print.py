"""The print command: its forms, its filters, and how it behaves on terminals and pipes."""

import json
import os
import pty
import struct
import subprocess

import pytest

from support import TOOL, events, lastlap
from support.ctf import BARE, event, metadata, packet, write_trace

CLASSES = """
event { name = "net.rx"; id = 0; fields := struct {
    u32 n; string peer; struct { i8 low; } range; u8 ports[2];
    enum : u8 { idle, busy } state; floating_point { exp_dig = 8; mant_dig = 24; } load; }; };
event { name = "net.idle"; id = 1; fields := struct { u32 n; }; };
event { name = "db.write"; id = 2; fields := struct { integer { size = 32; base = 16; } n; }; };
"""
SECOND = 10**9


def received(n, peer):
    rest = struct.pack("<b3Bf", -n, 80, n, n % 2, n / 10)
    return event(n * SECOND, struct.pack("<I", n) + peer + b"\0" + rest)


@pytest.fixture
def trace(tmp_path):
    others = [event(n * SECOND, struct.pack("<I", n), id) for n, id in ((3, 1), (5, 2), (6, 2))]
    return write_trace(
        tmp_path / "trace",
        metadata("offset_s = 1798243196;", CLASSES),
        a=packet([received(1, b"10.0.0.1"), received(2, b"a b"), received(4, b"10.9")], tid=11),
        b=packet(others, stream=1, pid=2, tid=12),
    )


def test_text_has_time_thread_name_and_fields(trace):
    lines = lastlap("print", trace).stdout.splitlines()
    assert lines[0] == (
        '2026-12-25T23:59:57.000000000Z 1/11 net.rx n=1 peer="10.0.0.1" range={low=-1} '
        "ports=[80 1] state=busy(1) load=0.1"
    )
    assert lines[5] == "2026-12-26T00:00:02.000000000Z 2/12 db.write n=0x6"
    assert lastlap("print", "--trace-clock", trace).stdout.startswith("1.000000000 1/11 ")


def test_json_has_every_key_of_the_contract(trace):
    assert events(trace)[2] == {
        "time": "2026-12-25T23:59:59.000000000Z",
        "time_ns": 3 * SECOND,
        "name": "net.idle",
        "pid": 2,
        "tid": 12,
        "comm": None,
        "cpu": None,
        "fields": {"n": 3},
        "extra": {},
    }


@pytest.mark.parametrize(
    "options, expected",
    [
        (["-e", "net.*,-net.idle"], [1, 2, 4]),
        (["--event=*.idle", "--event", "db.*"], [3, 5, 6]),
        (["--pid", "2"], [3, 5, 6]),
        (["--tid", "11, 99"], [1, 2, 4]),
        (["--since", "2026-12-25T23:59:59Z", "--until", "2026-12-26 01:00:01+01:00"], [3, 4, 5]),
        (["--since", "2026-12-26"], [4, 5, 6]),
        (["--since", "23:59:58.5", "--until", "00:00"], [3, 4]),
        (["--since", "2.5", "--until", "5000000000"], [3, 4, 5]),
        (["--until", "+1500ms"], [1, 2]),
        (["--since", "-1s"], [5, 6]),
        (["--where", "n=0x2"], [2]),
        (["-w", "n > 1", "-w", "n<=3"], [2, 3]),
        (["-w", "peer=a b"], [2]),
        (["-w", "peer~10.*"], [1, 4]),
        (["-w", 'peer!="10.9"'], [1, 2]),
        (["-w", "range.low<-1"], [2, 4]),
        (["-w", "ports.1=4"], [4]),
        (["-w", "state=busy"], [1]),
        (["-w", "load=0.2"], [2]),
        (["--last", "2"], [5, 6]),
        (["--last", "0"], []),
        (["-n", "2", "--pid", "1"], [2, 4]),
        (["-n", "99", "--until", "-4s"], [1, 2]),
    ],
    ids=str,
)
def test_filters(trace, options, expected):
    assert [one["fields"]["n"] for one in events(*options, trace)] == expected


def test_count_is_of_what_passes(trace):
    assert lastlap("print", "--count", trace).stdout == "6\n"
    assert lastlap("print", "--count", "-e", "db.*", trace).stdout == "2\n"


def test_a_field_that_no_event_has_gets_a_warning(trace):
    assert "has a field 'prot'" in lastlap("print", "-w", "prot=80", trace).stderr


@pytest.mark.parametrize(
    "option, value",
    [("--since", "noon"), ("--until", "2026-02-30"), ("--tid", "x"), ("-w", "n"), ("-n", "-1")],
)
def test_a_filter_that_makes_no_sense_is_wrong_usage(trace, option, value):
    assert f"'{value}' is not" in lastlap("print", option, value, trace, status=2).stderr


def test_traced_text_stays_text(tmp_path):
    description = BARE + 'event { name = "\\033[2J\\""; fields := struct { string s; }; };'
    hostile = b'\x1b]0;x\x07\n"\\\xff\xe2\x80\xae\xc3\xa9'
    trace = write_trace(tmp_path, description, stream=hostile + b"\0")
    assert lastlap("print", trace).stdout == (
        '- \\x1b[2J" s="\\x1b]0;x\\x07\\n\\"\\\\\\xff\\xe2\\x80\\xaeé"\n'
    )
    line = lastlap("print", "--json", trace, text=False).stdout.decode()
    assert json.loads(line)["fields"]["s"] == hostile.decode(errors="replace")


def on_a_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    subprocess.run([TOOL, *arguments], stdout=theirs, env=environment, check=True)
    output = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return output


def test_colour_is_for_text_on_a_terminal_only(trace):
    assert b"\x1b[1mnet.rx\x1b[0m" in on_a_terminal("print", trace)
    assert b"\x1b" not in on_a_terminal("print", trace, NO_COLOR="1")
    assert b"\x1b" not in on_a_terminal("print", "--json", trace)
    assert "\x1b" not in lastlap("print", trace).stdout


@pytest.fixture
def endless(tmp_path):
    """Far more events than could be printed in a test's time, and no room on disk."""
    trace = write_trace(tmp_path, BARE + "event { name = e; fields := struct { u8 n; }; };", s=b"")
    os.truncate(trace / "s", 2**38)
    return trace


def test_a_closed_pipe_is_a_clean_stop(endless):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([TOOL, "print", endless], **pipes) as process:
        assert process.stdout.readline() == b"- e n=0\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_full_disk_is_a_failure(trace):
    with open("/dev/full", "w") as full:
        result = subprocess.run([TOOL, "print", trace], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"No space left" in result.stderr


def test_long_work_shows_progress_on_a_terminal(endless):
    ours, theirs = pty.openpty()
    command, environment = [TOOL, "print", "--count", endless], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stderr=theirs, env=environment) as process:
        os.close(theirs)
        try:
            assert os.read(ours, 100).startswith(b"\rlastlap: read 0%, ")
        finally:
            process.kill()
            os.close(ours)
