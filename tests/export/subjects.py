"""Dumps of the program in subject.c, and what the tests of several formats do with them."""

import shutil

from kernel.datfile import BLOCKED, IDLE, PREEMPTED, SLEEPING, Dat
from support import built, events, lastlap
from support.reports import crash


def record(scenario, *arguments, program="subject", **environment):
    return crash(scenario, *arguments, program=built("tests/export") / program, env=environment)


def record_copy(program, scenario):
    """Runs the program from another path."""
    shutil.copy(built("tests/export/subject"), program)
    libraries = f"{built('tests/export')}:{built('src/record')}"
    return record(scenario, program=program, LD_LIBRARY_PATH=libraries)


def schedule(path):
    """A trace.dat in which thread 7 goes through every state, with an event each microsecond."""
    dat = Dat()
    dat.switch(0, 0, 7, cpu=1)
    dat.switch(7, PREEMPTED, 8, cpu=1, comms=("seven", "eight"), prev_prio=120, next_prio=-1)
    dat.switch(8, IDLE, 7, cpu=1)
    dat.switch(7, BLOCKED, 0, cpu=1)
    dat.wake(0, 7, target=1)
    dat.switch(0, 0, 7, cpu=1)
    dat.switch(7, SLEEPING, 0, cpu=1)
    dat.lose(1, 5)
    dat.tick(9, cpu=1)
    return dat.write(path)


def lapped_spans():
    """A dump whose kernel events start a second before its ring, and when that starts."""
    dump = record("spans", LASTLAP_RING="64K", LASTLAP_RARE="0")
    first = next(event for event in events(dump) if event["name"] == "filler")
    dat = Dat()
    dat.time = first["time_ns"] - 10**9
    dat.switch(0, 0, first["tid"])
    dat.tick(first["tid"])
    (dump / "kernel").mkdir()
    dat.write(dump / "kernel/trace.dat")
    return dump, first["time_ns"]


def export(form, output, *inputs, **options):
    lastlap("export", "--to", form, "-o", output, *inputs, **options)
    return output


def pack(dump, output, *flags, **options):
    lastlap("pack", *flags, "-o", output, dump, **options)
    return output


def cut_a_ring(dump):
    """Damages a dump: its longest ring loses the last bytes."""
    ring = max(dump.glob("ring-*"), key=lambda path: path.stat().st_size)
    ring.write_bytes(ring.read_bytes()[:-3])
    return ring
