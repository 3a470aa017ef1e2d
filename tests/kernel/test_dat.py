"""trace.dat as an input: every version and machine, beside trace-cmd, whole and damaged."""

import bisect
import json
import random
import re
import resource
import struct
from collections import defaultdict

import pytest

from kernel.datfile import Dat, sample
from support import PLAIN_TOOL, corpus, events, lastlap, need, run

# Newer versions of trace-cmd put the latency flags before the time.
LINE = re.compile(r"-(\d+) +\[(\d+)\](?: \S{4,5})? +(\d+)\.(\d{9}): (\w+): *(.*)")
FORMS = [(6, "none"), (7, "none"), (7, "zlib"), (7, "zstd")]


def by_trace_cmd(path):
    """(time, cpu, tid, name) and the text of each event."""
    need("trace-cmd")
    return [
        ((int(seconds + fraction), int(cpu), int(tid), name), text)
        for tid, cpu, seconds, fraction, name, text in LINE.findall(
            run("trace-cmd", "report", "-N", "-t", "-i", path).stdout
        )
    ]


def heading(event):
    return event["time_ns"], event["cpu"], event["tid"], event["name"].split(":")[1]


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("big_endian", [False, True], ids=["little", "big"])
@pytest.mark.parametrize("long_size", [4, 8])
def test_every_machine_and_version_gives_the_same_events(tmp_path, long_size, big_endian, form):
    if form[1] == "zstd":
        need("zstd")
    path = sample(long_size=long_size, big_endian=big_endian).write(tmp_path / "any.name", *form)
    got = events(path)

    kinds, printed, marker, stack = got[:4]
    assert kinds["fields"] == {
        "tiny": -3,
        "port": 0xABC,
        "offset": -5,
        "big": 2**63 + 1,
        "flag": True,
        "where": "0xc0ffee",
        "call": "0xc0002004",
        "vector": 1,
        "why": "Start",
        "mac": "010203040506",
        "counts": [1, 2, 3],
        "path": "/a" * 100,
        "near": "close",
    }
    assert kinds["labels"] == {"vector": "TIMER"}
    assert (kinds["comm"], kinds["pid"], kinds["extra"]) == (
        "seven",
        None,
        {"call_symbol": "second"},
    )
    assert printed["fields"]["buf"] == f'cpu=-2 ab  |0xff -1! first "{2**40}"'
    assert (marker["fields"]["buf"], marker["time_ns"]) == ("hello", 6_000_002_000)
    assert [frame["function"] for frame in stack["fields"]["caller"]] == ["first", "third"]
    assert got[-1]["context"]["instance"] == "other"
    assert [event["pid"] for event in got[-2:]] == [8, 8]
    if form[1] != "zlib":  # Debian's trace-cmd is built without it.
        assert list(map(heading, got)) == [head for head, _ in by_trace_cmd(path)]


@pytest.mark.parametrize("page_size", [4096, 16384, 65536])
def test_pages_may_have_any_size(tmp_path, page_size):
    assert len(events(sample(page_size=page_size).write(tmp_path / "t.dat", 7))) == 458


@pytest.mark.parametrize(
    "name, count", [("v6", 9486), ("v7", 9766), ("trappy-raw", 757), ("trappy-idle", 43)]
)
def test_real_files_agree_with_trace_cmd(name, count):
    path = corpus(f"ftrace/{name}.dat")
    got, expected = events(path), by_trace_cmd(path)
    assert len(got) == count
    assert list(map(heading, got)) == [head for head, _ in expected]
    for event, (_, text) in zip(got, expected):
        if event["name"] == "sched:sched_switch":
            pattern = "prev_comm={} prev_pid={} prev_prio={} prev_state={} ==> next_comm={} "
            values = {**event["fields"], **event["labels"]}.values()
            assert text == (pattern + "next_pid={} next_prio={}").format(*values)


@pytest.mark.parametrize("name", ["v6", "v7"])
def test_real_files_have_the_tgids_that_their_tasks_wrote_down(name):
    owners = defaultdict(list)
    for line in corpus(f"ftrace/{name}.truth.txt").read_text().splitlines()[1:]:
        asked_ns, tid, tgid, kind = line.split()
        owners[int(tid)].append((int(asked_ns), int(tgid), kind))
    checked = 0
    for event in events(corpus(f"ftrace/{name}.dat")):
        for task in event["context"].values():
            lives = sorted(owners[task["tid"]]) if isinstance(task, dict) else []
            if place := bisect.bisect(lives, (event["time_ns"],)):
                asked_ns, tgid, _ = lives[place - 1]
                assert task["tgid"] == tgid or (task["tgid"] is None and asked_ns == 0), event
                checked += task["tgid"] is not None
    assert checked > 10000


def test_an_old_kernels_functions_and_preemption_are_named(tmp_path):
    function = ("unsigned long ip; unsigned long parent_ip", '"%lx %lx", REC->ip, REC->parent_ip')
    dat = Dat(long_size=4, events={"ftrace:function": function})
    dat.kallsyms = "c0001000 T callee\nc0002000 T caller\n"
    dat.add("ftrace:function", 1, ip=0xC0001000, parent_ip=0xC0002010)
    dat.switch(1, 0x1000, 2)
    call, switch = events(dat.write(tmp_path / "t.dat"))
    assert call["extra"] == {"ip_symbol": "callee", "parent_ip_symbol": "caller"}
    assert switch["labels"] == {"prev_state": "R+"}


def test_clock_options_are_applied(tmp_path):
    dat = Dat()
    dat.options = [(14, struct.pack("<IIQ", 3, 1, 0)), (7, b"-500\0"), (1, b"0x5af3107a4000\0")]
    dat.tick(1, after=0)
    [event] = events(dat.write(tmp_path / "t.dat"))
    assert (event["time_ns"], event["time"]) == (1_499_999_500, "1973-03-03T09:46:41.499999500Z")


def test_dropped_events_are_shown_and_are_not_damage(tmp_path):
    dat = Dat()
    dat.tick(1)
    dat.lose(0, 42)
    dat.tick(2, cpu=1)
    dat.tick(1)
    lines = lastlap("print", dat.write(tmp_path / "t.dat")).stdout.splitlines()
    assert ["lastlap.lost" in line for line in lines] == [False, True, False, False]
    assert "count=42" in lines[1] and f"until_ns={dat.time}" in lines[1]
    assert lastlap("print", "--count", tmp_path / "t.dat").stdout == "3\n"


def ticks(count):
    dat = Dat()
    for n in range(count):
        dat.tick(1, n=n)
    return dat


def numbers(result):
    lines = map(json.loads, result.stdout.splitlines())
    return [event["fields"]["n"] for event in lines if event["name"] == "test:tick"]


def test_a_cut_file_gives_every_whole_record(tmp_path):
    whole = ticks(1000).bytes()
    (tmp_path / "cut.dat").write_bytes(whole[: len(whole) - 2 * 4096 + 16 + 10 * 16 + 5])
    result = lastlap("print", "--json", tmp_path / "cut.dat", status=3)
    assert numbers(result) == list(range(2 * 254 + 10))
    assert re.search(r"cut\.dat: offset \d+: CPU 0: the file ends", result.stderr)


@pytest.mark.parametrize("compression", ["none", "zlib"])
def test_a_file_of_version_7_that_lost_its_index_gives_its_events(tmp_path, compression):
    whole = ticks(6000).bytes(7, compression)
    (tmp_path / "cut.dat").write_bytes(whole[:-400])
    result = lastlap("print", "--json", tmp_path / "cut.dat", status=3)
    assert numbers(result)[:5080] == list(range(5080))


def test_a_bad_page_costs_only_itself(tmp_path):
    data = bytearray(ticks(1000).bytes())
    data[-3 * 4096 + 16:-3 * 4096 + 24] = struct.pack("<II", 0, 99999)
    (tmp_path / "bad.dat").write_bytes(data)
    result = lastlap("print", "--json", tmp_path / "bad.dat", status=3)
    assert numbers(result) == [*range(254), *range(508, 1000)]
    assert f"offset {len(data) - 3 * 4096 + 16}: CPU 0: a record does not fit" in result.stderr


def test_a_bad_chunk_costs_only_itself(tmp_path):
    data = bytearray(ticks(6000).bytes(7, "zlib"))
    data[4096 + 40] ^= 0xFF
    (tmp_path / "bad.dat").write_bytes(data)
    result = lastlap("print", "--json", tmp_path / "bad.dat", status=3)
    assert numbers(result) == list(range(2540, 6000))


def test_events_without_a_format_are_reported_once(tmp_path):
    dat = ticks(2)
    dat.streams["", 0][1:1] = [(dat.time, struct.pack("<HHi", 999, 0, 1))] * 3
    result = lastlap("print", "--json", dat.write(tmp_path / "t.dat"), status=3)
    assert numbers(result) == [0, 1]
    assert result.stderr.count("type 999") == 1


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))


@pytest.mark.parametrize(
    "form, old, new, message",
    [
        ((6,), b"tracing6", b"tracing8", "version 8 is not supported"),
        ((7, "zlib"), b"zlib", b"lzma", "compressed with 'lzma'"),
        ((6,), b"\1\0\0\0options", b"\xff\xff\xff\x7foptions", "limit of 8192"),
        ((6,), b"\x08\0\x10\0\0", b"\x08\0\0\0\x7f", "not the size of a page"),
        ((6,), b"flyrecord", b"latency  ", "latency tracer"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, form, old, new, message):
    (tmp_path / "t.dat").write_bytes(ticks(1).bytes(*form).replace(old, new, 1))
    result = run(PLAIN_TOOL, "print", tmp_path / "t.dat", status=1, preexec_fn=cap_memory)
    assert message in result.stderr and "t.dat" in result.stderr


def test_random_damage_never_crashes(tmp_path):
    generator = random.Random(7)
    for turn in range(40):
        data = bytearray(sample().bytes(*FORMS[turn % 3]))
        for _ in range(30):
            data[generator.randrange(10, len(data))] = generator.randrange(256)
        (tmp_path / "t.dat").write_bytes(data)
        assert lastlap("print", tmp_path / "t.dat", status=None).returncode in (0, 1, 3)


def test_memory_does_not_grow_with_the_number_of_tasks(tmp_path):
    dat = Dat()
    dat.birth(1, 2, 0)
    dat.exit(2)
    birth, ending = (record for _, record in dat.streams["", 0])
    dat.streams["", 0] = [
        (tid, record)
        for tid in range(2, 200_000)
        for packed in [struct.pack("<i", tid)]
        for record in (birth[:8] + packed + birth[12:], ending[:4] + packed + ending[8:])
    ]
    path = dat.write(tmp_path / "t.dat")
    need("time")
    result = run("time", "--format=%M", PLAIN_TOOL, "print", "--count", path)
    assert int(result.stdout) == 2 * 199_998
    assert int(result.stderr) < 40 << 10  # Kept for ever, the tasks would take 70 MiB.
