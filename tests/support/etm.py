"""Writes ETMv4 packets, the CoreSight frames that carry them, and a program to go with them."""

import struct

SYNC = bytes(11) + b"\x80" + b"\x01\x00"  # A-Sync and Trace Info
TRACE_ON, OVERFLOW = b"\x04", b"\x00\x05"
TAKEN, NOT_TAKEN = b"\xf7", b"\xf6"


def address_bytes(address, thumb=False):
    if thumb:
        return bytes([address >> 1 & 0x7F]) + (address >> 8).to_bytes(7, "little")
    return bytes([address >> 2 & 0x7F, address >> 9 & 0x7F]) + (address >> 16).to_bytes(6, "little")


def address(where):
    return b"\x9d" + address_bytes(where)


def start(where, tid, thumb=False):
    """Tracing starts in non-secure user code, with the thread's id as the context ID."""
    header, state = (b"\x86", b"\xa0") if thumb else (b"\x85", b"\xb0")
    return TRACE_ON + header + address_bytes(where, thumb) + state + struct.pack("<I", tid)


def timestamp(value):
    return (
        b"\x02"
        + bytes(value >> shift & 0x7F | 0x80 for shift in range(0, 56, 7))
        + bytes([value >> 56])
    )


def exception(kind, where):
    return bytes([0x06, kind << 1 | 1]) + address(where)


def frames(trace_id, data):
    """Each frame names its source and has up to 14 bytes; the null source fills up the last."""
    result = b""
    for at in range(0, len(data), 14):
        piece = data[at:][:14]
        frame, low_bits = bytearray(bytes([trace_id << 1 | 1]) + piece.ljust(14, b"\0")), 0
        end = len(piece) + 1
        if end < 15 and end % 2:
            # An ID has an even place, so it comes one byte early and is marked as delayed.
            frame[end - 1], frame[end] = 1, frame[end - 1]
            low_bits |= 1 << (end - 1) // 2
        elif end < 15:
            frame[end] = 1
        for place in range(2, 15, 2):
            if end == 15 or place < end - end % 2:
                low_bits |= (frame[place] & 1) << place // 2
                frame[place] &= 0xFE
        result += bytes(frame) + bytes([low_bits])
    return result


BASE = 0x400000
START = BASE + 0x100
NOP, SVC, RET = 0xD503201F, 0xD4000001, 0xD65F03C0
# 0: nop; 1: bl 5; 2: b.ne 0; 3: svc; 4: nop; 5: nop; 6: ret
PROGRAM = struct.pack("<7I", NOP, 0x94000004, 0x54FFFFC1, SVC, NOP, NOP, RET)
ROUND = [START + 4 * index for index in (0, 1, 5, 6, 2)]


def elf(code, machine=183):
    """One segment, with the code at START."""
    header = struct.pack(
        "<4s4B8xHHIQQQIHHHHHH",
        b"\x7fELF",
        2,
        1,
        1,
        0,
        2,
        machine,
        1,
        START,
        64,
        0,
        0,
        64,
        56,
        1,
        64,
        0,
        0,
    )
    size = START - BASE + len(code)
    segment = struct.pack("<IIQQQQQQ", 1, 5, 0, BASE, BASE, size, size, 4096)
    return (header + segment).ljust(START - BASE, b"\0") + code


def rounds(count):
    """Goes round the loop so often, and then makes the system call."""
    once = TAKEN * 2 + address(START + 8)
    return (once + TAKEN) * (count - 1) + once + NOT_TAKEN + exception(2, START + 16)


def ran(count):
    return ROUND * count + [START + 12]


def run_of(tid, count, time=None):
    stamp = timestamp(time) if time else b""
    return SYNC + start(START, tid) + stamp + rounds(count)


def atom_kind(word):
    """Whether an A64 instruction has an atom, and if so whether its target is in the trace."""
    if word & 0xFE000000 == 0xD6000000:  # br, blr, ret
        return "indirect"
    always = word & 0x7C000000 == 0x14000000 or word & 0xFFFFF0FF == 0xD50330DF  # b, bl; isb
    conditional = word & 0xFF000010 == 0x54000000 or word & 0x7C000000 == 0x34000000
    return "always" if always else "conditional" if conditional else None


def encode(addresses, word_at, tid, period=500):
    """The trace of instructions that ran, the last of which is a system call."""
    trace, since_sync = bytearray(SYNC + start(addresses[0], tid)), 0
    for here, following in zip(addresses, [*addresses[1:], None]):
        word = word_at(here)
        kind = atom_kind(word)
        if kind:
            trace += NOT_TAKEN if kind == "conditional" and following == here + 4 else TAKEN
            trace += address(following) * (kind == "indirect")
            since_sync += 1
        if word == SVC:
            trace += exception(2, here + 4) + (start(following, tid) if following else b"")
        elif kind and since_sync > period:
            trace += SYNC + start(following, tid)
            since_sync = 0
    return bytes(trace)
