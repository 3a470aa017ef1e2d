"""Every kind of field, in both versions of CTF."""

import random
import struct

import pytest

from support import events, lastlap
from support.ctf import (
    BARE,
    babeltrace_events,
    ctf2_metadata,
    fragments,
    metadata,
    packetised,
    structure,
    ticks,
    unsigned,
    write_trace,
)
from support.ctf_random import random_trace
from support.ctf_samples import CTF2, TSDL

SAMPLES = {**TSDL, **CTF2}


def fields(*paths, **options):
    return [event["fields"] for event in events(*paths, **options)]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_feature_gives_the_values_that_were_written(tmp_path, name):
    description, stream, expected = SAMPLES[name]
    assert fields(write_trace(tmp_path, description, stream=stream)) == expected


@pytest.mark.parametrize("seed", range(12))
def test_random_types_read_back_in_both_versions(tmp_path, seed):
    tsdl, ctf2, stream, expected = random_trace(random.Random(seed))
    for version, description in (("1", tsdl), ("2", ctf2)):
        found = events(write_trace(tmp_path / version, description, stream=stream))
        assert [(event["name"], event["fields"]) for event in found] == expected


@pytest.mark.parametrize("seed", range(3))
def test_babeltrace_agrees_with_the_encoder_of_random_types(tmp_path, seed):
    tsdl, _, stream, expected = random_trace(random.Random(seed))
    found = babeltrace_events(write_trace(tmp_path, tsdl, stream=stream))
    assert [(name, payload) for _, name, payload, _ in found] == expected


@pytest.mark.parametrize(
    "form",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text + "\0" * 9,
        lambda text: packetised(text),
        lambda text: packetised(text, order=">") + b"\n",
    ],
    ids=["BOM and CRLF", "padded", "packets", "big-endian packets"],
)
def test_metadata_is_read_in_every_form(tmp_path, form):
    assert fields(write_trace(tmp_path, form(metadata()), stream=ticks([7]))) == [{"n": 7}]


def test_ctf2_metadata_may_be_in_packets(tmp_path):
    description = packetised(ctf2_metadata(structure(n=unsigned(8))), version=2)
    assert fields(write_trace(tmp_path, description, stream=b"\7")) == [{"n": 7}]


def test_labels_stand_beside_their_numbers(tmp_path):
    state = unsigned(8, mappings={"low": [[0, 3]], "odd": [[1, 1], [5, 5]]})
    flags = unsigned(8, type="fixed-length-bit-map", flags={"r": [[0, 0]], "high": [[4, 70]]})
    description = ctf2_metadata(structure(state=state, flags=flags))
    trace = write_trace(tmp_path, description, stream=bytes([1, 0x21, 9, 2]))
    assert [event.get("labels") for event in events(trace)] == [
        {"state": "low", "flags": ["r", "high"]},
        None,
    ]
    assert lastlap("print", trace).stdout == (
        "- e state=low|odd(1) flags=r|high(33)\n- e state=9 flags=2\n"
    )


def test_contexts_give_the_thread_and_keep_the_rest(tmp_path):
    description = (
        BARE
        + """stream {
            packet.context := struct { u8 cpu_id; u8 rack; string site; };
            event.context := struct { i8 _vpid; u8 _ip; i8 _vtid;
                                      integer { size = 8; encoding = UTF8; } _procname[3]; };
        };
        event { name = e; context := struct { u8 level; }; fields := struct { u8 pid; }; };"""
    )
    (found,) = events(write_trace(tmp_path, description, stream=b"\3\4x\0\5\6\7rx0\x08\x09"))
    assert [found[key] for key in ("cpu", "pid", "tid", "comm")] == [3, 5, 7, "rx0"]
    assert found["context"] == {"rack": 4, "site": "x", "ip": 6, "level": 8}
    assert found["fields"] == {"pid": 9}


def test_an_event_may_be_much_larger_than_the_window(tmp_path):
    description = BARE + "event { name = e; fields := struct { string s; u32 n; u8 a[n]; }; };"
    sizes = [(300_000, 70_000), (1, 2**20 + 1), (200_000, 0)]
    stream = b"".join(b"x" * s + b"\0" + struct.pack("<I", n) + b"\7" * n for s, n in sizes)
    assert fields(write_trace(tmp_path, description, stream=stream)) == [
        {"s": "x" * s, "n": n, "a": [7] * n if n <= 2**20 else "07" * n} for s, n in sizes
    ]


def test_an_extension_of_ctf2_is_refused(tmp_path):
    preamble = '"version": 2, "extensions": {"example.org": {"packed": true}}'
    trace = write_trace(tmp_path, fragments().replace('"version": 2', preamble))
    assert 'extension of "example.org"' in lastlap("print", trace, status=1).stderr
