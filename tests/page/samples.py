"""What the pages are made of. Each function gets a folder, and returns the path to report on."""

import sys
import tarfile

from export.subjects import cut_a_ring, lapped_spans, pack, record
from kernel.datfile import BLOCKED, PREEMPTED, SLEEPING, Dat
from support import built, dumps, lastlap
from support.reports import crash as crash_of

TALK = r"""
import os, socket
os.close(os.open(os.devnull, os.O_RDONLY))
server, client = socket.socketpair()
for n in range(40):
    client.send(b"GET /%d HTTP/1.1\r\nHost: <b>example</b>\r\n\r\n" % n)
    server.recv(100 + n)
    server.send(b"\x00\x01\xfe\xff")
    client.recv(200 + n)
client.send("goodbye, caf\u00e9 \u202e".encode())
server.recv(99)
os.abort()
"""
FAMILY = """
import os
messages, sender = os.pipe()
if os.fork() == 0:
    os.read(messages, 99)
    os.abort()
os.write(sender, b"poison")
os.wait()
"""


def crash(folder):
    return record("crash")


def frames(folder):
    return record("frames")


def hostile(folder):
    return record("hostile")


def read_only(folder):
    return record("read_only")


def damaged(folder):
    dump = record("crash")
    cut_a_ring(dump)
    return dump


def scrubbed(folder):
    return pack(record("secrets"), folder / "pack", "--scrub")


def spans(folder):
    return record("spans", LASTLAP_RING="64K", LASTLAP_RARE="0")


def spans_after_kernel_events(folder):
    return lapped_spans()[0]


def requests(folder):
    return crash_of("in_flight", program=built("tests/report/spans"))


def calls(folder):
    return crash_of("calls", program=built("tests/report/spans"))


def long_history(folder):
    return record("busy", 500000, LASTLAP_RING="4M")


def two_processes(folder):
    with tarfile.open(folder / "both.tar.gz", "w:gz") as archive:
        for dump in record("frames"), record("crash"):
            archive.add(dump, f"both/{dump.name}")
    return folder / "both.tar.gz"


def incident(folder):
    command = [sys.executable, "-ISc", FAMILY]
    lastlap("run", "--together", "--record", "io", "--", *command, status=None)
    return dumps()[-1]


def conversation(folder):
    lastlap("run", "--record", "io", "--", sys.executable, "-ISc", TALK, status=None)
    return dumps()[-1]


def kernel(folder):
    """An event each microsecond. Thread 9 on CPU 0 ends thread 7's wait on CPU 1."""
    dat = Dat()
    dat.switch(0, 0, 9, cpu=0, comms=("idle", "nine"))
    dat.switch(0, 0, 7, cpu=1, comms=("idle", "seven"))
    dat.switch(7, PREEMPTED, 8, cpu=1, comms=("seven", "eight"))
    dat.switch(8, SLEEPING, 7, cpu=1, comms=("eight", "seven"))
    dat.switch(7, BLOCKED, 0, cpu=1, comms=("seven", "idle"))
    dat.tick(9, n=-5)
    dat.add("sched:sched_waking", 9, pid=7, comm="seven", target_cpu=1)
    dat.switch(0, 0, 7, cpu=1, comms=("idle", "seven"))
    dat.tick(7, cpu=1, n=44)
    dat.lose(1, 5)
    for tid in range(100, 130):
        dat.tick(tid, cpu=1, n=4)
    return dat.write(folder / "trace.dat")
