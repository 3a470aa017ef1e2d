"""Running DPDK programs with no NIC and no huge pages, on packets that the tests make."""

import os
import random
import signal
import struct
import subprocess
import time
from contextlib import contextmanager

import pytest

from support import BUILD, PLAIN_TOOL, dumps, events, run

PRELOAD = BUILD / "src/dpdk/liblastlap-dpdk-preload.so"
needs_adapter = pytest.mark.skipif(not PRELOAD.exists(), reason="built without DPDK")
WHOLE = ("intact", "head_intact")


def eal(*more, lcores=2):
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    fixed = "--no-huge --no-pci --no-telemetry --no-shconf -m 96".split()
    return [*fixed, f"--lcores=(0-{lcores - 1})@({cpus})", *map(str, more)]


def numbered(count, sizes=(1500,)):
    noise = random.Random(count)
    start = bytes.fromhex("020000000002 020000000001 88b5")
    return [
        start + struct.pack("!I", number) + noise.randbytes(sizes[number % len(sizes)] - 18)
        for number in range(count)
    ]


def pcap_port(folder, frames):
    """The options for a port that receives the frames and sends into out.pcap."""
    with open(folder / "in.pcap", "wb") as out:
        out.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1))
        for frame in frames:
            out.write(struct.pack("<4I", 0, 0, len(frame), len(frame)) + frame)
    return ["--vdev", f"net_pcap0,rx_pcap={folder}/in.pcap,tx_pcap={folder}/out.pcap"]


def sent(folder):
    data, at, frames = (folder / "out.pcap").read_bytes(), 24, []
    while at < len(data):
        size = struct.unpack_from("<I", data, at + 8)[0]
        frames.append(data[at + 16 : at + 16 + size])
        at += 16 + size
    return frames


@contextmanager
def started(*command, env=None, **options):
    """A process in a group of its own, which ends with the block."""
    environment = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
    with subprocess.Popen(
        list(map(str, command)), env=environment, start_new_session=True, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, process):
    deadline = time.monotonic() + 100
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


def newest_dump():
    """The events of the newest dump, and the same by name."""
    found = events(dumps()[-1])
    by_name = {}
    for event in found:
        by_name.setdefault(event["name"], []).append(event)
    return found, by_name


def bytes_of(reference, key="bytes"):
    return bytes.fromhex(reference.get(key) or "")


def check_packets(recorded, frames):
    """Checks that no event says anything false. Returns the numbers with a head, and whole."""
    numbers, whole = [], []
    for event in recorded:
        data = event["fields"]["data"]
        head = bytes_of(data, "head")
        number = struct.unpack_from("!I", head, 14)[0]
        assert frames[number].startswith(head) and len(head) >= min(64, len(frames[number]))
        assert data["length"] == len(frames[number])
        numbers.append(number)
        if data["state"] in WHOLE:
            assert bytes_of(data) == frames[number]
            whole.append(number)
    assert numbers == list(range(len(frames) - len(numbers), len(frames)))
    return numbers, whole


def scenes(kind=""):
    """tests/dpdk/scenes.c: with a shared DPDK, a "static" one, or one that is also "hidden"."""
    program = BUILD / "tests/dpdk" / (f"scenes_{kind}" if kind else "scenes")
    if kind and not program.exists():
        pytest.skip("DPDK's static libraries are not installed")
    return program


def play(scene, *devices, options="", program=None, status=-signal.SIGSEGV, more=(), env=None):
    """Runs a scene under `lastlap run --dpdk`."""
    command = [program or scenes(), *eal(*devices), "--", scene]
    flags = [f"--dpdk={options}", *more]
    return run(PLAIN_TOOL, "run", *flags, "--", *command, status=status, env=env)


def udp(port, size=100, fill=0):
    """A frame from 192.0.2.1, port 999, to that port of 192.0.2.2."""
    addresses = bytes([192, 0, 2, 1, 192, 0, 2, 2])
    ip = struct.pack("!BBHIBBH", 0x45, 0, size - 14, 0, 9, 17, 0) + addresses
    start = bytes.fromhex("020000000002 020000000001 0800") + ip
    return (start + struct.pack("!4H", 999, port, size - 34, 0)).ljust(size, bytes([fill]))


def heads(recorded):
    return [bytes_of(event["fields"]["data"], "head") for event in recorded]
