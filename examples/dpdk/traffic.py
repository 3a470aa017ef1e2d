"""traffic.py FILE: writes a pcap of 1,000 UDP packets, of which number 700 is about to expire."""

import struct
import sys


def frame(number: int, time_to_live: int) -> bytes:
    payload = f"packet {number}".encode().ljust(200, b".")
    udp = struct.pack("!4H", 4000, 4001, 8 + len(payload), 0) + payload
    words = [
        0x4500,
        20 + len(udp),
        number,
        0,
        time_to_live << 8 | 17,
        0,
        0xC000,
        0x201,
        0xC000,
        0x202,
    ]
    words[5] = ~(sum(words) % 0xFFFF) & 0xFFFF
    return bytes.fromhex("020000000002 020000000001 0800") + struct.pack("!10H", *words) + udp


if __name__ == "__main__":
    with open(sys.argv[1], "wb") as out:
        out.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for number in range(1000):
            data = frame(number, 1 if number == 700 else 64)
            out.write(struct.pack("<4I", 0, number, len(data), len(data)) + data)
