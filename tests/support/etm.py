"""Writes ETMv4 packets, and the CoreSight frames that carry them."""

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
    return b"\x02" + bytes(value >> shift & 0x7F | 0x80 for shift in range(0, 56, 7)) + bytes([value >> 56])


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
