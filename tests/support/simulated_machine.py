"""The machine with a simulated PMU that tests/capture/simulated.h describes."""

import itertools
import json
import os
import struct

import pytest

from support import BUILD


class SimulatedMachine:
    CS_ETM = "sys/bus/event_source/devices/cs_etm/"

    def __init__(self, folder, monkeypatch):
        self.tool = BUILD / "tests/capture/lastlap-simulated"
        if not (self.tool.parent / "lastlap-simulated.p").exists():
            pytest.skip("the simulated PMU needs x86-64 and the hw feature")
        self.folder = folder / "machine"
        self.folder.mkdir()
        monkeypatch.setenv("SIMULATED_MACHINE", str(self.folder))

    def set(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def set_cpus(self, online):
        self.set("sys/devices/system/cpu/online", online)

    def set_coresight(self, sink):
        """Four CPUs with ETMv4 and one "etr" for all, or with ETE and a "trbe" each.

        New threads are then followed by real events, so there are at least the host's CPUs.
        """
        count = max(4, os.sysconf("SC_NPROCESSORS_CONF")) if sink == "trbe" else 4
        files = {"type": "9", "format/timestamp": "config:28", "format/contextid": "config:14"}
        for cpu in range(count):
            files[f"sinks/trbe{cpu}" if sink == "trbe" else "sinks/tmc_etr0"] = "0x1"
            files[f"cpu{cpu}/nr_cntr"] = "0x2"
            files[f"cpu{cpu}/trcidr/trcidr0"] = "0x28000ea1"
            files[f"cpu{cpu}/trcidr/trcidr1"] = "0x4100fff0" if sink == "trbe" else "0x4100f433"
            files[f"cpu{cpu}/trcidr/trcidr2"] = "0x20001088"
            files[f"cpu{cpu}/mgmt/trcdevarch"] = "0x47715a13" if sink == "trbe" else "0x47734a13"
        for name, text in files.items():
            self.set(self.CS_ETM + name, text + "\n")
        self.set_cpus(f"0-{count - 1}")

    def steps(self, tid, pauses=None):
        """The addresses that a thread ran while it was traced, or until it was paused so often."""
        entries = struct.iter_unpack("<QQ", (self.folder / "steps").read_bytes())
        addresses = [address for thread, address in entries if thread in (0, tid)]
        stretches = [list(group) for ran, group in itertools.groupby(addresses, bool) if ran]
        return list(itertools.chain(*stretches[:pauses]))


def dump_instructions(thread, path):
    """The lldb command that writes a thread's whole trace to a file."""
    return f"thread trace dump instructions {thread} --all --forwards --raw --json --file {path}"


def dumped_instructions(path):
    """The addresses in that file. No item may be a decoding error."""
    items = json.loads(path.read_text())
    assert not [item for item in items if "error" in item]
    return [int(item["loadAddress"], 16) for item in items if "loadAddress" in item]
