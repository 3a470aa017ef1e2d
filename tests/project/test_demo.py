"""The demo, as `make demo` runs it."""

import re
import struct

import pytest

from support import BUILD, ROOT, dumps, events, lastlap, run


def demo(*arguments, **options):
    return run(ROOT / "scripts/demo", *arguments, env={"LASTLAP_BUILD": BUILD}, **options)


def datagram(payload, udp_length=None):
    udp = struct.pack(">HHHH", 1024, 53, udp_length or 8 + len(payload), 0) + payload
    addresses = bytes([192, 0, 2, 1, 192, 0, 2, 2])
    return struct.pack(">BBHIBBH", 0x45, 0, 20 + len(udp), 0, 64, 17, 0) + addresses + udp


def write_capture(path, link_type, frames):
    records = (struct.pack("<IIII", 0, 0, len(frame), len(frame)) + frame for frame in frames)
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)
    path.write_bytes(header + b"".join(records))
    return path


def last_packet_of_crashed_thread():
    (dump,) = [dump for dump in dumps() if dump.name.startswith("flowmeter")]
    recorded = events(dump)
    cause = next(event for event in recorded if event["name"] == "lastlap.cause")
    own = [event for event in recorded if event["tid"] == cause["tid"]]
    return [event["fields"] for event in own if event["name"] == "worker.packet"][-1]


def test_the_report_shows_the_bug_and_the_killer_packet():
    report = demo().stdout
    packet = last_packet_of_crashed_thread()
    frame = bytes.fromhex(packet["frame"]["bytes"])
    assert (packet["number"], packet["frame"]["state"]) == (123457, "intact")
    assert frame[38:40] == b"\0\4"
    for text in ("SIGSEGV", "internet_sum", "decode_udp", "decode.c:", "123457"):
        assert text in report
    assert frame[32:48].hex() in report.replace(" ", "")

    second_act = report[report.index("$ lastlap run") :]
    assert "bash crashed with SIGSEGV: stack overflow" in second_act
    assert re.search(r'input .*nightly.job.*\n +"ls\(\) { ls -l', second_act)
    assert len(second_act.splitlines()) < 40


ETHERNET = bytes(12) + b"\x08\x00"


@pytest.mark.parametrize(
    "link_type, header", [(1, ETHERNET), (101, b""), (113, bytes(2) + ETHERNET)]
)
def test_a_killer_in_a_capture_is_found(tmp_path, link_type, header):
    killer = datagram(b"the killer", udp_length=7)
    packets = [datagram(b"harmless")] * 40 + [b"", killer]
    demo(write_capture(tmp_path / "a capture.pcap", link_type, [header + p for p in packets]))
    packet = last_packet_of_crashed_thread()
    assert (packet["number"], packet["frame"]["bytes"]) == (42, (ETHERNET + killer).hex())


def test_a_harmless_capture_ends_in_a_snapshot(tmp_path):
    report = demo(write_capture(tmp_path / "c.pcap", 1, [ETHERNET + datagram(b"hello")] * 3)).stdout
    assert "3 packets, 3 metered" in report
    assert "end of the capture" in report and "worker.packet" in lastlap("report", "--full").stdout


def test_a_file_that_is_no_capture_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("this is not a capture of any kind")
    assert "notes.txt" in demo(tmp_path / "notes.txt", status=1).stderr
