"""Reading CTF, beside babeltrace2.

One workload (tests/ctf/workloads/workload.h) of two million events on two threads is recorded by
lastlap, DPDK and LTTng-UST, the last with its vpid, vtid and procname contexts. `print --count`
decodes every field and is set against babeltrace2's dummy sink; text and JSON are set against its
text. Output goes to /dev/null, and times are CPU time, user plus system. All five take turns,
and each figure is the median of three rounds.

Memory is the peak resident size while printing text, also with each stream repeated ten times.
LASTLAP_BENCH_EVENTS sets another number of events.
"""

import os
import runpy
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import BUILD, ROOT, ROUNDS, TOOL, Command, Table, installed, measure, race, scratch

EVENTS = int(os.environ.get("LASTLAP_BENCH_EVENTS", "2000000"))
PROGRAMS = BUILD / "tests/ctf/workloads"
PRODUCERS = runpy.run_path(str(ROOT / "tests/ctf/workloads/producers.py"))
FORMS: dict[str, list[str]] = {"--count": ["--count"], "text": [], "--json": ["--json"]}
MEMORY_MIB = 64

Record = Callable[[Path, Path, int], Path]


def compare(table: Table, producer: str, trace: Path) -> None:
    commands: dict[str, Command] = {
        form: [TOOL, "print", *words, trace] for form, words in FORMS.items()
    }
    commands["dummy"] = ["babeltrace2", "--output-format=dummy", trace]
    commands["peer"] = ["babeltrace2", trace]
    usage = race(commands, min(ROUNDS, 3))
    decoding, printing = (usage[name].cpu if name in usage else None for name in ("dummy", "peer"))

    count = int(measure(commands["--count"], keep_output=True).output)
    if not EVENTS <= count < EVENTS + 1000:
        raise RuntimeError(f"{trace} has {count} events, and should have {EVENTS}")
    for form, peer, theirs, target in (
        ("--count", "babeltrace2, dummy sink", decoding, 10),
        ("text", "babeltrace2, text", printing, 10),
        ("--json", "babeltrace2, text", printing, 5),
    ):
        per_event = None if theirs is None else theirs / count * 1e9
        table.compare(
            f"{producer}, {form}",
            "ns/event",
            usage[form].cpu / count * 1e9,
            peer,
            per_event,
            target,
        )
    table.bound(f"{producer}, memory", "MiB", usage["text"].peak_mib, at_most=MEMORY_MIB)


def repeat_streams(trace: Path, times: int) -> None:
    """Makes each stream longer by repeating its packets."""
    for stream in trace.glob("ring-*"):
        packets = stream.read_bytes()
        with stream.open("ab") as file:
            for _ in range(times - 1):
                file.write(packets)


def main() -> None:
    table = Table(f"Reading {EVENTS:,} events of CTF")
    producers: dict[str, tuple[Record, bool]] = {
        "lastlap": (PRODUCERS["record_lastlap"], True),
        "DPDK": (PRODUCERS["record_dpdk"], (PROGRAMS / "dpdk_workload").exists()),
        "LTTng": (
            partial(PRODUCERS["record_lttng"], contexts="vpid,vtid,procname"),
            (PROGRAMS / "lttng_workload").exists() and installed("lttng", "lttng-sessiond"),
        ),
    }
    with scratch() as top:
        for name, (record, available) in producers.items():
            if not available:
                table.skip(name, "not installed")
                continue
            folder = top / name
            folder.mkdir()
            trace = record(PROGRAMS, folder, EVENTS)
            compare(table, name, trace)
            if name == "lastlap":
                repeat_streams(trace, 10)
                peak = measure([TOOL, "print", trace]).peak_mib
                table.bound(f"{name}, memory, 10 times as long", "MiB", peak, at_most=MEMORY_MIB)
            shutil.rmtree(folder)
    table.show()


if __name__ == "__main__":
    main()
