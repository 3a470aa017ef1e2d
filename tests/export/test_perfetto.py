"""`export --to perfetto`.

protoc checks the wire format, and the tests read the fields by number. Where
LASTLAP_PERFETTO_PROTO names Perfetto's published perfetto_trace.proto, one test checks that protoc
then gives every field the name and the value that the other tests take it to have.
"""

import codecs
import io
import os
import re
import struct
from collections import defaultdict
from pathlib import Path

import pytest

from export.subjects import cut_a_ring, export, lapped_spans, record, schedule
from kernel.datfile import Dat
from support import corpus, events, need, run


def numbered(names):
    return dict(enumerate(names.split(), 1))


# For each field that holds a message, the names of that message's fields.
FIELDS = {
    "trace": {1: "packet"},
    "packet": {1: "ftrace_events", 6: "clock_snapshot", 8: "timestamp", 11: "track_event"}
    | {10: "trusted_packet_sequence_id", 13: "sequence_flags", 60: "track_descriptor"},
    "clock_snapshot": {1: "clocks"},
    "clocks": numbered("clock_id timestamp"),
    "track_descriptor": numbered("uuid name process thread parent_uuid"),
    "process": {1: "pid", 6: "process_name"},
    "thread": {1: "pid", 2: "tid", 5: "thread_name"},
    "track_event": {4: "debug_annotations", 9: "type", 11: "track_uuid"}
    | {22: "categories", 23: "name", 47: "flow_ids", 48: "terminating_flow_ids"},
    **dict.fromkeys(
        ["debug_annotations", "dict_entries", "array_values"],
        numbered("- bool_value uint_value int_value double_value string_value pointer_value")
        | {10: "name", 11: "dict_entries", 12: "array_values"},
    ),
    "ftrace_events": numbered("cpu event lost_events"),
    "event": numbered("timestamp pid - sched_switch")
    | {17: "sched_wakeup", 20: "sched_waking", 114: "sched_wakeup_new"},
    "sched_switch": numbered(
        "prev_comm prev_pid prev_prio prev_state next_comm next_pid next_prio"
    ),
    **dict.fromkeys(
        ["sched_wakeup", "sched_waking", "sched_wakeup_new"],
        numbered("comm pid prio success target_cpu"),
    ),
}
REPEATED = {"packet", "clocks", "debug_annotations", "dict_entries", "array_values"}
LABELS = {
    "type": numbered("TYPE_SLICE_BEGIN TYPE_SLICE_END TYPE_INSTANT"),
    **dict.fromkeys(["bool_value", "lost_events"], {0: "false", 1: "true"}),
}


def store(message, name, value):
    if name in REPEATED:
        message.setdefault(name, []).append(value)
    else:
        message[name] = value


def varint(data):
    value = shift = 0
    while (byte := data.read(1)) and byte[0] & 0x80:
        value, shift = value | (byte[0] & 0x7F) << shift, shift + 7
    return value | byte[0] << shift if byte else None


def from_wire(content, kind):
    """A message, with its values as protoc prints them."""
    message, data = {}, io.BytesIO(content)
    while key := varint(data):
        name = FIELDS[kind][key >> 3]
        if key & 7 == 2:
            inner = data.read(varint(data))
            value = from_wire(inner, name) if name in FIELDS else inner.decode()
        elif key & 7 == 1:
            value = str(*struct.unpack("<d" if name == "double_value" else "<Q", data.read(8)))
        elif name in LABELS:
            value = LABELS[name][varint(data)]
        else:
            number = varint(data)
            value = str(number if name == "uint_value" or number < 2**63 else number - 2**64)
        store(message, name, value)
    return message


def from_text(lines):
    message = {}
    while (line := next(lines, "}").strip()) != "}":
        name, value = re.fullmatch(r"(\w+):? (.*)", line).groups()
        if value[0] == '"':
            value = codecs.escape_decode(value[1:-1])[0].decode()
        store(message, name, from_text(lines) if line[-1] == "{" else value)
    return message


def protoc(trace, *options):
    need("protoc")
    with trace.open("rb") as data:
        result = run("protoc", *options, stdin=data)
    assert result.stderr == ""
    return result.stdout


def decode(trace):
    packets = from_wire(trace.read_bytes(), "trace")["packet"]
    assert protoc(trace, "--decode_raw").splitlines().count("1 {") == len(packets)
    return packets


def data_of(packets, kind):
    return [{**packet, **packet[kind]} for packet in packets if kind in packet]


def arguments(entries):
    """Each value as its type and its text, or as the arguments within it."""
    return {
        entry.pop("name"): arguments(entry["dict_entries"])
        if "dict_entries" in entry
        else " ".join(entry.popitem())
        for entry in entries
    }


def slices(packets):
    """Name, depth, start and end of each slice, paired as Perfetto does: by time, on a stack."""
    stacks, found = defaultdict(list), []
    for event in sorted(data_of(packets, "track_event"), key=lambda e: int(e["timestamp"])):
        stack = stacks[event["track_uuid"]]
        if event["type"] == "TYPE_SLICE_BEGIN":
            found.append([event["name"], len(stack), int(event["timestamp"]), None])
            stack.append(found[-1])
        elif event["type"] == "TYPE_SLICE_END":
            stack.pop()[3] = int(event["timestamp"])
    return found


def test_threads_are_tracks_and_fields_are_typed_arguments(tmp_path):
    dump = record("crash")
    packets = decode(export("perfetto", tmp_path / "trace", dump))
    (post,) = [event for event in events(dump) if event["name"] == "account.post"]
    tracks = {track["uuid"]: track for track in data_of(packets, "track_descriptor")}
    named = {event.get("name"): event for event in data_of(packets, "track_event")}
    pid = str(post["pid"])

    assert {"pid": pid, "process_name": "subject"} in [t.get("process") for t in tracks.values()]
    assert tracks[named["wait"]["track_uuid"]]["thread"]["thread_name"] == "idler"
    for name in ("account.post", "lastlap.cause"):
        thread = tracks[named[name]["track_uuid"]]["thread"]
        assert thread == {"pid": pid, "tid": pid, "thread_name": "subject"}
    assert named["account.post"]["timestamp"] == str(post["time_ns"])

    found = arguments(named["account.post"]["debug_annotations"])
    assert re.search("settle.*crash.*main", found["extra"].pop("stack"))
    assert found == {
        "account": {
            "address": f"pointer_value {int(post['fields']['account']['address'], 16)}",
            "length": "uint_value 40",
            "state": "string_value unverified",
            "type": "string_value struct account",
            "bytes": f"string_value {post['fields']['account']['bytes']}",
        },
        "rate": "double_value 1.5",
        "urgent": "bool_value true",
        "untraced": f"pointer_value {int(post['fields']['untraced'], 16)}",
        "branch": "string_value north",
        "tag": "string_value 01fe",
        "extra": {"sequence": f"uint_value {2**64 - 1}"},
    }
    assert arguments(named["settle"]["debug_annotations"])["amount"] == "int_value -250"
    stack = named["lastlap.cause"]["debug_annotations"][-1]["array_values"]
    assert re.fullmatch(r"ledger_post at .*/ledger.c:7", stack[0]["string_value"])


def test_spans_nest_though_they_cross_or_lack_an_end_or_a_begin(tmp_path):
    dump = record("spans", LASTLAP_RING="64K", LASTLAP_RARE="0")
    found = slices(decode(export("perfetto", tmp_path / "trace", dump)))
    last = {event["name"]: event["time_ns"] for event in events(dump)}

    assert [(name, depth, end) for name, depth, _, end in found] == [
        ("outer", 0, last["outer"]),
        ("middle", 1, last["middle"]),
        ("first", 0, last["first"]),
        ("second", 1, last["first"]),
        ("second", 0, last["second"]),
        ("unfinished", 0, None),
    ]


def test_a_span_without_its_begin_reaches_no_further_back_than_its_ring(tmp_path):
    dump, first_ns = lapped_spans()
    starts = {s[0]: s[2] for s in slices(decode(export("perfetto", tmp_path / "trace", dump)))}
    assert (starts["outer"], starts["middle"]) == (first_ns - 2, first_ns - 1)


def test_losses_and_damage_are_events(tmp_path):
    dump = record("crash")
    cut_a_ring(dump)
    packets = decode(export("perfetto", tmp_path / "trace", dump, status=3))
    losses = str([e for e in data_of(packets, "track_event") if e.get("name") == "lastlap.lost"])
    assert "extras" in losses and "damage: " in losses


def test_the_schedulers_events_are_ftrace_messages(tmp_path):
    packets = decode(export("perfetto", tmp_path / "trace", schedule(tmp_path / "trace.dat")))
    *bundles, loss = [packet["ftrace_events"] for packet in packets if "ftrace_events" in packet]
    switches = [b["event"]["sched_switch"] for b in bundles if "sched_switch" in b["event"]]

    assert bundles[1] == {
        "cpu": "1",
        "event": {
            "timestamp": "1000002000",
            "pid": "7",
            "sched_switch": {"prev_comm": "seven", "prev_pid": "7", "prev_prio": "120"}
            | {"prev_state": "2048", "next_comm": "eight", "next_pid": "8", "next_prio": "-1"},
        },
    }
    assert [switch["prev_state"] for switch in switches] == ["0", "2048", "1", "2", "0", "1"]
    woken = bundles[4]["event"]["sched_wakeup"]
    assert woken == {"comm": "job", "pid": "7", "prio": "0", "target_cpu": "1"}
    assert loss == {"cpu": "1", "lost_events": "true"}


def cpu_slices(path):
    """Reads switches as Perfetto's importer does, which ends a slice only for the task it began."""
    bundles = [packet["ftrace_events"] for packet in decode(path) if "ftrace_events" in packet]
    switches = [b for b in bundles if "sched_switch" in b.get("event", {})]
    running, slices = {}, []
    for bundle in sorted(switches, key=lambda b: int(b["event"]["timestamp"])):
        time, switch = int(bundle["event"]["timestamp"]), bundle["event"]["sched_switch"]
        tid, since = running.get(bundle["cpu"], (switch["prev_pid"], None))
        assert tid == switch["prev_pid"], "mismatched_sched_switch_tids"
        if tid != "0" and since is not None:
            slices.append((int(tid), (time - since) // 1000))
        running[bundle["cpu"]] = (switch["next_pid"], time)
    assert {tid for tid, _ in running.values()} == {"0"}, "a slice is left open"
    return slices


def test_cpu_slices_close_though_other_tasks_switches_are_missing(tmp_path):
    dat = Dat()
    for before, after in [(0, 7), (7, 500), (600, 7), (7, 0), (700, 7), (7, 800)]:
        dat.switch(before, 1, after, cpu=1)
    dat.tick(7, cpu=0)
    slices = cpu_slices(export("perfetto", tmp_path / "trace", dat.write(tmp_path / "trace.dat")))
    assert [one for one in slices if one[1]] == [(7, 1)] * 3


@pytest.mark.long
@pytest.mark.parametrize("name", ["ftrace/v7.dat", "ctf/v1/lttng-tracefile-rotation/kernel"])
def test_cpu_slices_of_real_traces_close(tmp_path, name):
    assert len(cpu_slices(export("perfetto", tmp_path / "trace", corpus(name)))) > 1000


def test_any_text_makes_valid_strings(tmp_path):
    packets = decode(export("perfetto", tmp_path / "trace", record("hostile")))
    assert r"\\xff" in str(packets)


def test_perfettos_own_schema_reads_it_as_these_tests_do(tmp_path):
    published = os.environ.get("LASTLAP_PERFETTO_PROTO")
    if not published:
        pytest.skip("LASTLAP_PERFETTO_PROTO does not name Perfetto's perfetto_trace.proto")
    inputs = [record("crash"), record("hostile"), schedule(tmp_path / "trace.dat")]
    trace = export("perfetto", tmp_path / "trace", *inputs)
    text = protoc(trace, "--decode=perfetto.protos.Trace", "-I", Path(published).parent, published)
    assert from_text(iter(text.splitlines()))["packet"] == decode(trace)


def test_perfettos_own_importer_finds_no_fault(tmp_path):
    need("trace_processor_shell")
    inputs = [record("crash"), record("hostile"), schedule(tmp_path / "trace.dat")]
    trace, query = export("perfetto", tmp_path / "trace", *inputs), tmp_path / "query.sql"
    query.write_text(
        "select (select count(*) from stats where severity = 'error' and value > 0),"
        " (select count(*) > 0 from sched), (select count(*) > 0 from slice)"
    )
    assert run("trace_processor_shell", "-q", query, trace).stdout.split()[-1] == "0,1,1"
