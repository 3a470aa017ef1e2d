"""Bundles per thread and per CPU, each as its description, a NUL and the one file that it names."""

import json
import re

from fuzz.seeds_perf_data import stepped_runs


def make(folder):
    (folder / "kernel").write_text('\ufeff{"type": "intel-pt",\r\n"kernel": {"file": "100"}}')
    for what, stepped in stepped_runs():
        for per_cpu in False, True:
            text = json.dumps(stepped.description(stepped.folder / "bundle", per_cpu))
            text = re.sub(r'"(thread|cpu|switches)-[^"]*"', '"100"', text)
            data = stepped.raw_switches(0) * per_cpu + stepped.read(f"thread-{stepped.pid}.pt")
            (folder / f"{what}-{per_cpu}").write_bytes(text.encode() + b"\0" + data)
