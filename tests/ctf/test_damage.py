"""Damage costs only what is damaged, and says where it is."""

import json
import random
import resource
import struct

import pytest

from support import PLAIN_TOOL, lastlap, run
from support.ctf import (
    BARE,
    EVENT_SIZE,
    HEADER_SIZE,
    MAGIC,
    ctf2_metadata,
    event,
    fragments,
    metadata,
    packet,
    packetised,
    structure,
    tick,
    ticks,
    unsigned,
    write_trace,
)

PACKETS = [ticks([3 * n, 3 * n + 1, 3 * n + 2], number=n) for n in range(3)]
SIZE = len(PACKETS[0])
WHOLE = b"".join(PACKETS)


def read(trace, status=3):
    result = lastlap("print", "--json", trace, status=status)
    return [json.loads(line)["fields"]["n"] for line in result.stdout.splitlines()], result.stderr


def patched(offset, data):
    return WHOLE[:offset] + data + WHOLE[offset:][len(data) :]


def test_a_file_cut_anywhere_gives_every_whole_event(tmp_path):
    cuts = range(1, len(WHOLE))
    streams = {
        f"cut{cut}": b"".join(ticks(range(3 * n, 3 * n + 3), number=n, tid=cut) for n in range(3))[
            :cut
        ]
        for cut in cuts
    }
    result = lastlap("print", "--json", write_trace(tmp_path, metadata(), **streams), status=3)
    found = [json.loads(line) for line in result.stdout.splitlines()]
    for cut in cuts:
        whole, rest = divmod(cut, SIZE)
        count = 3 * whole + max(0, rest - HEADER_SIZE) // EVENT_SIZE
        assert [one["fields"]["n"] for one in found if one["tid"] == cut] == list(range(count))
        assert result.stderr.count(f"/cut{cut}: ") == (rest != 0)
        assert rest == 0 or f"damage: {tmp_path}/cut{cut}: offset {whole * SIZE}: " in result.stderr


@pytest.mark.parametrize(
    "stream, lost, offset, cause",
    [
        (patched(0, b"\0"), [0, 1, 2], 0, "wrong magic number"),
        (patched(SIZE, b"\0"), [3, 4, 5], SIZE, "wrong magic number"),
        (patched(SIZE, bytes(SIZE)), [3, 4, 5], SIZE, f"skipped {SIZE} bytes"),
        (patched(SIZE + 24, b"\xff" * 8), [3, 4, 5], SIZE, "sizes are impossible"),
        (patched(SIZE + 24, bytes(16)), [3, 4, 5], SIZE, "sizes are impossible"),
        (patched(SIZE + 36, b"\1"), [], SIZE, "by the next packet"),
        (patched(SIZE + 32, struct.pack("<Q", 8 * SIZE + 80)), [], SIZE, "by the next packet"),
        (patched(SIZE + 78, b"\x63"), [4, 5], SIZE + 78, "has id 99, which is not declared"),
        (PACKETS[0] + PACKETS[1][:-20] + PACKETS[2], [4, 5], SIZE, "by the next packet"),
        (PACKETS[0] + b"junk" + MAGIC * 9 + WHOLE[SIZE:], [], SIZE, "skipped 40 bytes"),
        (WHOLE + bytes(4096), [], 3 * SIZE, "skipped 4096 bytes"),
        (PACKETS[0] + PACKETS[1][:42] + PACKETS[2], [3, 4, 5], SIZE, "cut after 42, by the next"),
    ],
    ids=range(12),
)
def test_reading_goes_on_at_the_next_packet(tmp_path, stream, lost, offset, cause):
    found, said = read(write_trace(tmp_path, metadata(), stream=stream))
    assert found == [n for n in range(9) if n not in lost]
    (line,) = said.splitlines()
    assert line.startswith(f"lastlap: damage: {tmp_path}/stream: offset {offset}: ")
    assert cause in line


def test_random_damage_to_one_packet_spares_the_others(tmp_path):
    rng = random.Random(2)
    streams = {}
    for tid in range(1000, 1400):
        parts = [bytearray(ticks(range(3 * n, 3 * n + 3), number=n, tid=tid)) for n in range(3)]
        for _ in range(rng.randint(1, 6)):
            parts[1][rng.randrange(SIZE)] = rng.randrange(256)
        streams[f"s{tid}"] = b"".join(parts)
    result = lastlap("print", "--json", write_trace(tmp_path, metadata(), **streams), status=3)
    found = {(e["tid"], e["fields"]["n"]) for e in map(json.loads, result.stdout.splitlines())}
    assert found >= {(tid, n) for tid in range(1000, 1400) for n in (0, 1, 2, 6, 7, 8)}


def test_a_size_that_swallows_the_next_packet_loses_nothing(tmp_path):
    stream = patched(32, struct.pack("<Q", 16 * SIZE))
    found, said = read(write_trace(tmp_path, metadata(), stream=stream))
    assert found == list(range(9))
    assert f"offset {SIZE}: the packet before this one" in said


def test_packets_without_a_magic_number_are_taken_to_be_of_one_size(tmp_path):
    description = (
        BARE
        + """stream { packet.context := struct { u8 packet_size; }; };
        event { name = e; fields := struct { u8 n; }; };"""
    )
    trace = write_trace(tmp_path, description, stream=bytes([24, 1, 2, 3, 3, 4, 24, 5, 6]))
    assert read(trace)[0] == [1, 2, 5, 6]


def test_a_stream_without_packets_is_cut_within_an_event(tmp_path):
    description = BARE + "event { name = e; fields := struct { u16 n; }; };"
    found, said = read(write_trace(tmp_path, description, stream=b"\1\0\2"))
    assert found == [1]
    assert "offset 2: an event is cut by the end of the file" in said


def test_damage_is_listed_only_up_to_a_point(tmp_path):
    stream = packet([tick(1), event(1, id=9)]) * 500
    found, said = read(write_trace(tmp_path, metadata(), stream=stream))
    assert len(found) == 500
    assert len(said.splitlines()) == 101


def test_notes_beside_the_streams_are_no_damage(tmp_path):
    others = {"README": b"Recorded on the test rig.\n", ".hidden": b"\1", "empty": b""}
    found, said = read(write_trace(tmp_path, metadata(), stream=WHOLE, **others), status=0)
    assert found == list(range(9))
    assert said.startswith(f"lastlap: warning: {tmp_path}/README: ")


OTHER = 'event { name = "other"; id = 1; fields := struct { u8 n; }; };\n'
LAST = 'event { name = "last"; id = 2; fields := struct { u8 n; }; };\n'


@pytest.mark.parametrize(
    "description, cause",
    [
        (metadata() + LAST + OTHER[:30], "but the metadata ends"),
        (metadata() + OTHER.replace("u8", "u9") + LAST, "line 25: type 'u9' is not declared"),
        (metadata() + OTHER.replace("n;", "n[x];") + LAST, 'depends on "x"'),
        (packetised(metadata() + LAST + OTHER, piece=5000)[:-30], "a metadata packet is cut"),
    ],
    ids=["cut", "wrong type", "wrong length", "cut packet"],
)
def test_a_faulty_event_class_costs_only_its_packets(tmp_path, description, cause):
    stream = packet([tick(1), event(2, b"\2", 1)]) + packet([event(3, b"\3", 2)], number=1)
    found, said = read(write_trace(tmp_path, description, stream=stream))
    assert found == [1, 3]
    assert cause in said and f"{tmp_path}/metadata" in said


def test_a_cut_ctf2_fragment_costs_only_itself(tmp_path):
    description = ctf2_metadata(structure(n=unsigned(8))) + '\x1e{"type": "event-rec'
    found, said = read(write_trace(tmp_path, description, stream=b"\7"))
    assert found == [7]
    assert "fragment 4: it is cut" in said


@pytest.mark.parametrize(
    "description, cause",
    [
        ("", "the metadata is empty"),
        ("\x89PNG", "line 1: expected a declaration"),
        (INCOMPLETE := "/* CTF 1.8 */\ntrace { major = 1;", "line 2: expected '}'"),
        (INCOMPLETE + "};", "no trace block gives the byte order"),
        (metadata("freq = 0;"), "frequency of 0"),
        (
            metadata().replace("align = 8", "align = 3"),
            "line 2: an alignment is not a power of two",
        ),
        (metadata().replace("clock.main", "clock.other"), 'clock "other" is not declared'),
        (BARE + "typealias " + "struct { " * 100_000, "nested more than 64 deep"),
        (BARE + "typedef u8 a" + "[1]" * 100_000, "nested more than 64 deep"),
        (fragments({"type": "clock-class", "id": "c"}), 'fragment 2: "frequency" is missing'),
        (ctf2_metadata(structure(n={"type": "integer"})), '"integer" is no known type'),
        (fragments() + "\x1e" + "[" * 100_000, "nesting too deep"),
    ],
    ids=range(12),
)
def test_metadata_that_cannot_be_used_is_refused_with_its_place(tmp_path, description, cause):
    said = lastlap("print", write_trace(tmp_path, description, stream=WHOLE), status=1).stderr
    assert said.startswith(f"lastlap: {tmp_path}/metadata: ")
    assert cause in said


DOUBLING = "typealias struct { } := t0;" + "".join(
    f"typealias struct {{ t{n} a, b; }} := t{n + 1};" for n in range(60)
)


@pytest.mark.parametrize(
    "before, fields, stream, cause",
    [
        (DOUBLING, "u8 n; t60 t;", b"\1", "more than 65536 fields"),
        ("", "u64 n; u64 a[n];", b"\xff" * 8, "cut by the end of the file"),
        ("", "u64 n; struct { } a[n];", b"\xff" * 8, "cut by the end of the file"),
        ("", "u8 n; struct { } a[4000][4000][4000];", b"\1" * 5000, "elements that take no bits"),
        ("", "integer { size = 1; } a[5000000];", bytes(625000), "more than 4,194,304 values"),
        ("", "", b"\1", "takes no bits"),
    ],
    ids=range(6),
)
def test_what_would_take_all_memory_or_time_is_refused(tmp_path, before, fields, stream, cause):
    description = f"{BARE}{before} event {{ name = e; fields := struct {{ {fields} }}; }};"

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    trace = write_trace(tmp_path, description, stream=stream)
    assert cause in run(PLAIN_TOOL, "print", "--count", trace, status=3, preexec_fn=limit).stderr
