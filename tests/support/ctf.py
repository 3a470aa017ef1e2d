"""CTF traces made byte by byte, and babeltrace2's reading of any trace."""

import json
import struct

import pytest

from support import need, run

MAGIC = struct.pack("<I", 0xC1FC1FC1)
HEADER_SIZE = 64
EVENT_SIZE = 14
UUID = "2a6422d0-6cee-11e0-8c08-cb07d7b3a564"

INTEGERS = "".join(
    f"typealias integer {{ size = {size}; align = 8; signed = {sign}; }} := {letter}{size};\n"
    for size in (8, 16, 32, 64)
    for letter, sign in (("u", "false"), ("i", "true"))
)
BARE = f"/* CTF 1.8 */\n{INTEGERS}trace {{ major = 1; minor = 8; byte_order = le; }};\n"


def metadata(clock="", events='event { name = "tick"; id = 0; fields := struct { u32 n; }; };'):
    """Describes what packet() and tick() make."""
    return f"""/* CTF 1.8 */
{INTEGERS}
trace {{
    major = 1; minor = 8; byte_order = le; uuid = "{UUID}";
    packet.header := struct {{ u32 magic; u32 stream_instance_id; }};
}};
clock {{ name = main; freq = 1000000000; {clock} }};
typealias integer {{ size = 64; map = clock.main.value; }} := time64;
stream {{
    packet.context := struct {{
        time64 timestamp_begin; time64 timestamp_end; u64 content_size; u64 packet_size;
        u64 packet_seq_num; u64 events_discarded; i32 pid; i32 tid;
    }};
    event.header := struct {{ u16 id; time64 timestamp; }};
}};
{events}
"""


def event(time, payload=b"", id=0):
    return struct.pack("<HQ", id, time) + payload


def tick(time, n=None):
    return event(time, struct.pack("<I", time % 2**32 if n is None else n))


def packet(events, number=0, discarded=0, stream=0, pid=1, tid=1, padding=0):
    body = b"".join(events)
    times = [struct.unpack_from("<Q", one, 2)[0] for one in events] or [0]
    bits = 8 * (HEADER_SIZE + len(body))
    context = (times[0], times[-1], bits, bits + 8 * padding, number, discarded, pid, tid)
    return MAGIC + struct.pack("<I6Q2i", stream, *context) + body + bytes(padding)


def ticks(times, **context):
    return packet([tick(time) for time in times], **context)


def write_trace(folder, description, **streams):
    folder.mkdir(parents=True, exist_ok=True)
    text = description.encode() if isinstance(description, str) else description
    (folder / "metadata").write_bytes(text)
    for name, content in streams.items():
        (folder / name).write_bytes(content)
    return folder


def packetised(text, order="<", piece=200, version=1):
    """Metadata in packets, as LTTng writes it."""
    data, result = text.encode(), b""
    tail = struct.pack("2B", 1, 8) if version == 1 else struct.pack(order + "2B3xI", 2, 0, 352)
    for start in range(0, len(data), piece):
        part = data[start:][:piece]
        bits = 8 * (35 + len(tail) + len(part))
        uuid = bytes.fromhex(UUID.replace("-", ""))
        head = struct.pack(order + "I16s3I3x", 0x75D11D57, uuid, 0, bits, bits + 40)
        result += head + tail + part + bytes(5)
    return result


def fragments(*objects):
    """CTF 2 metadata; the preamble is added."""
    every = ({"type": "preamble", "version": 2}, *objects)
    return "".join("\x1e" + json.dumps(fragment) + "\n" for fragment in every)


def unsigned(length, order="little", **more):
    kind = {"type": "fixed-length-unsigned-integer"}
    return {**kind, "length": length, "byte-order": f"{order}-endian", **more}


def structure(**members):
    listed = [{"name": name, "field-class": member} for name, member in members.items()]
    return {"type": "structure", "member-classes": listed}


def ctf2_metadata(payload, *before):
    return fragments(
        *before,
        {"type": "data-stream-class"},
        {"type": "event-record-class", "name": "e", "payload-field-class": payload},
    )


def _plain(bt2, field):
    if isinstance(field, bt2._VariantFieldConst):
        return _plain(bt2, field.selected_option)
    if isinstance(field, bt2._StructureFieldConst):
        return {name: _plain(bt2, member) for name, member in field.items()}
    if isinstance(field, bt2._ArrayFieldConst):
        return [_plain(bt2, element) for element in field]
    if isinstance(field, bt2._RealFieldConst):
        return float(field)
    return str(field) if isinstance(field, bt2._StringFieldConst) else int(field)


def _members(bt2, *scopes):
    return {k: v for scope in scopes if scope is not None for k, v in _plain(bt2, scope).items()}


def skip_if_babeltrace_aborts(path):
    """Version 2.1 fails one of its own assertions on packets that have no time of their own."""
    need("babeltrace2")
    if "without-default-clock-snapshot" in run("babeltrace2", path, status=None).stderr:
        pytest.skip("this babeltrace2 aborts on packets without a time")


def babeltrace_events(path):
    """For each event: ns from the clock's origin or None, name, payload, and all its contexts."""
    bt2 = pytest.importorskip("bt2", reason="python3-bt2 is not installed")
    found = []
    for message in bt2.TraceCollectionMessageIterator(str(path)):
        if isinstance(message, bt2._EventMessageConst):
            one = message.event
            clocked = one.stream.cls.default_clock_class is not None
            contexts = (one.packet.context_field, one.common_context_field)
            found.append(
                (
                    message.default_clock_snapshot.ns_from_origin if clocked else None,
                    one.name,
                    _members(bt2, one.payload_field),
                    _members(bt2, *contexts, one.specific_context_field),
                )
            )
    return found
