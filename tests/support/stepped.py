"""Intel PT of a real run, made by tests/hw/pt_record, in each form that lastlap reads."""

import json
import re
import struct
import subprocess
from collections import namedtuple
from functools import cached_property
from pathlib import Path

from support import perf_data as perf

Mapping = namedtuple("Mapping", "start end code offset path")
Quantum = namedtuple("Quantum", "cpu tid start end trace_end")


def build_id(path):
    notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True).stdout
    found = re.search(r"Build ID: (\w+)", notes)
    return bytes.fromhex(found[1]) if found else b""


class Stepped:
    """What pt_record left in a folder."""

    def __init__(self, folder):
        self.folder = Path(folder)
        lines = (self.folder / "schedule").read_text().splitlines()
        self.schedule = [Quantum(*map(int, line.split())) for line in lines]
        self.tids = list(dict.fromkeys(quantum.tid for quantum in self.schedule))
        self.pid = self.tids[0]
        self.mappings = []
        for line in (self.folder / "maps").read_text().splitlines():
            span, access, offset, _, _, *path = line.split(maxsplit=5)
            path = str(self.folder / "vdso") if path == ["[vdso]"] else "".join(path)
            if path.startswith("/"):
                start, end = (int(edge, 16) for edge in span.split("-"))
                self.mappings.append(Mapping(start, end, "x" in access, int(offset, 16), path))

    @cached_property
    def build_ids(self):
        return {each.path: build_id(each.path) for each in self.mappings if each.code}

    @cached_property
    def steps(self):
        """For each thread, the address, CPU and TSC of every instruction."""
        return {
            tid: list(struct.iter_unpack("<3Q", self.read(f"steps-{tid}"))) for tid in self.tids
        }

    @cached_property
    def addresses(self):
        return {tid: [step[0] for step in steps] for tid, steps in self.steps.items()}

    def keep_only(self, program):
        """Forgets the libraries, as if they were missing."""
        self.mappings = [each for each in self.mappings if each.path == str(program.resolve())]
        return self

    def read(self, name):
        return (self.folder / name).read_bytes()

    def process_records(self, rename=lambda path: path, pid=None, time=0):
        pid = pid or self.pid
        records = [perf.comm(pid, tid, "workload") for tid in self.tids if pid == self.pid]
        for start, end, code, offset, path in self.mappings:
            if code:
                identity = self.build_ids[path]
                records.append(
                    perf.mmap(pid, start, end - start, offset, rename(path), identity, time)
                )
        return records

    def thread_buffers(self):
        return [
            perf.auxtrace(self.read(f"thread-{tid}.pt"), cpu=-1, tid=tid, queue=queue)
            for queue, tid in enumerate(self.tids)
        ]

    def per_thread(self, **options):
        return [perf.pt_info(), *self.process_records(**options), *self.thread_buffers()]

    def switch_records(self, schedule=None):
        return [
            perf.switch(self.pid, each.tid, each.cpu, perf.nanoseconds(tsc), out)
            for each in schedule or self.schedule
            for out, tsc in enumerate((each.start, each.end))
        ]

    def aux_records(self):
        records, offsets = [], {}
        for cpu, tid, _, tsc, end in self.schedule:
            start, offsets[cpu] = offsets.get(cpu, 0), end
            records.append(
                perf.aux(start, end - start, 0, self.pid, tid, cpu, perf.nanoseconds(tsc))
            )
        return records

    def per_cpu(self, system_wide=False, schedule=None):
        records = [perf.pt_info(per_cpu=True, switches=True), *self.process_records()]
        records += self.switch_records(schedule) + ([] if system_wide else self.aux_records())
        prefix, tid = ("shared", -1) if system_wide else ("cpu", self.pid)
        return records + [
            perf.auxtrace(self.read(f"{prefix}-{cpu}.pt"), 0, cpu, tid) for cpu in (0, 1)
        ]

    def description(self, folder, per_cpu=False):
        """An LLDB bundle's description, with the files that it names put in a folder."""
        folder.mkdir(exist_ok=True)
        modules = [
            {
                "systemPath": each.path,
                "loadAddress": each.start,
                "uuid": self.build_ids[each.path].hex(),
            }
            for each in self.mappings
            if each.offset == 0 and each.path in self.build_ids
        ]
        process = {"pid": self.pid, "triple": "x86_64-*-linux", "modules": modules}
        process["threads"] = [{"tid": tid} for tid in self.tids]
        description = {
            "type": "intel-pt",
            "cpuInfo": {"vendor": "GenuineIntel", "family": 6, "model": 143, "stepping": 8},
            "processes": [process],
            "tscPerfZeroConversion": {
                "timeMult": perf.MULT,
                "timeShift": perf.SHIFT,
                "timeZero": perf.ZERO,
            },
        }
        for thread in [] if per_cpu else process["threads"]:
            thread["iptTrace"] = self.copy(f"thread-{thread['tid']}.pt", folder)
        for cpu in (0, 1) if per_cpu else ():
            (folder / f"switches-{cpu}").write_bytes(self.raw_switches(cpu))
            entry = {"id": cpu, "iptTrace": self.copy(f"cpu-{cpu}.pt", folder)}
            description.setdefault("cpus", []).append(
                {**entry, "contextSwitchTrace": f"switches-{cpu}"}
            )
        return description

    def bundle(self, folder, per_cpu=False):
        description = self.description(folder, per_cpu)
        (folder / "trace.json").write_text(json.dumps(description, indent=1))
        return folder

    def copy(self, name, folder):
        (folder / name).write_bytes(self.read(name))
        return name

    def raw_switches(self, cpu):
        return b"".join(
            perf.record(
                15, struct.pack("<4iQ", 0, 0, self.pid, each.tid, perf.nanoseconds(tsc)), out << 13
            )
            for each in self.schedule
            for out, tsc in enumerate((each.start, each.end))
            if each.cpu == cpu
        )
