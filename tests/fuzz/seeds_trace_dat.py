"""Small trace.dat files of each version, byte order and word size."""

import struct
from pathlib import Path

from kernel.datfile import DEAD, PROCESS, sample


def make(folder):
    forms = [
        (6, "none", 8, False),
        (6, "none", 4, True),
        (7, "none", 8, False),
        (7, "zlib", 4, False),
    ]
    for version, compression, long_size, big_endian in forms:
        dat = sample(long_size=long_size, big_endian=big_endian, page_size=512)
        for records in dat.streams.values():
            del records[12:-1]
        dat.birth(8, 9, PROCESS, cpu=1)
        dat.add("sched:sched_migrate_task", 8, pid=9, comm="job", dest_cpu=2)
        dat.switch(9, DEAD, 8)
        dat.exit(8)
        dat.add("task:task_rename", 8, pid=8, oldcomm="job", newcomm="new")
        dat.exec(8, 9)
        dat.lose(0, 3)
        dat.tick(7)
        fact = struct.pack(dat.order + "qqiii16s", 0, 2**40, 7, 7, 1, b"seven")
        dat.options = [(0x4C4C, fact), (7, b"5\0"), (1, b"0x10\0"), (14, dat.pack("IIQ", 2, 1, 0))]
        dat.add("irq:irq_handler_entry", 8, flags=8, name="eth0")
        for kind in range(6):
            dat.note(kind, 8, 100, call="read", frames=[1, 2])
        dat.write(Path(folder) / f"v{version}-{compression}-{long_size}", version, compression)
