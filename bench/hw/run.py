"""Decoding Intel PT: `lastlap hw flow --branches` beside `perf script --itrace=b`.

The trace is that of a real program, which sorts numbers with qsort: tests/hw/pt_record single-steps
it and encodes it with a PSB every 16 KiB, as perf does by default. It is repeated up to 30 million
instructions. Both tools read the same perf.data and print every taken branch with its symbols to
/dev/null; lastlap adds source lines. That they print equally many is checked on one repetition.
perf decodes on one core, so the target is for lastlap on one core too. All commands take turns,
and each figure is the median of its rounds.
Memory is compared between that trace and one a tenth as long.
"""

import json
import os
import subprocess
from pathlib import Path

from harness import BUILD, TOOL, Command, Table, installed, measure, race, scratch

INSTRUCTIONS = 30_000_000
RECORDER = BUILD / "tests/hw/pt_record"


def modules(maps: Path) -> list[dict[str, str]]:
    rows = [line.split(maxsplit=5) for line in maps.read_text().splitlines()]
    return [
        {"systemPath": row[5], "loadAddress": "0x" + row[0].split("-")[0]}
        for row in rows
        if len(row) == 6 and row[5].startswith("/") and int(row[2], 16) == 0
    ]


def repeat(folder: Path, times: int) -> Path:
    """A perf.data with the stepped trace so many times over."""
    trace = next(folder.glob("thread-*.pt"))
    tid = int(trace.stem.split("-")[1])
    (folder / "repeated.pt").write_bytes(trace.read_bytes() * times)
    process = {
        "pid": tid,
        "threads": [{"tid": tid, "iptTrace": "repeated.pt"}],
        "modules": modules(folder / "maps"),
    }
    (folder / "trace.json").write_text(json.dumps({"type": "intel-pt", "processes": [process]}))
    file = folder / f"{times}.data"
    measure([TOOL, "export", "--to", "perf", "-o", file, folder])
    return file


def ours(file: Path, *options: str) -> Command:
    return [TOOL, "hw", "flow", "--branches", *options, file]


def theirs(file: Path) -> Command:
    return ["perf", "script", "--force", "--itrace=b", "-i", file]


def check_equal_work(file: Path) -> None:
    lines = [
        measure(command, keep_output=True).output.count("\n")
        for command in (ours(file, "--json"), theirs(file))
    ]
    if lines[0] != lines[1]:
        raise RuntimeError(f"lastlap prints {lines[0]} branches, and perf {lines[1]}")


def main() -> None:
    table = Table("Decoding 30 million instructions of Intel PT")
    if not RECORDER.exists():
        table.skip("branches", "the trace's maker needs x86-64, libipt, Zydis and -Dtests=true")
        table.show()
        return
    with scratch() as folder:
        workload = [str(BUILD / "tests/hw/workload"), "sort"]
        subprocess.run([RECORDER, "-s", "-t", "0", "-p", "16384", folder, *workload], check=True)
        steps = next(folder.glob("steps-*")).stat().st_size // 24
        times = -(-INSTRUCTIONS // steps)
        large, small = repeat(folder, times), repeat(folder, times // 10)
        if installed("perf"):
            check_equal_work(repeat(folder, 1))

        usage = race(
            {
                "one": ours(large, "-j", "1"),
                "perf": theirs(large),
                "all": ours(large),
                "small": ours(small, "-j", "1"),
            }
        )
    one, perf = usage["one"], usage.get("perf")
    wall, cpu, peak = (perf.wall, perf.cpu, perf.peak_mib) if perf else (None, None, None)
    table.compare("branches, one core each", "s", one.wall, "perf script", wall, 5)
    table.compare("the same in CPU time", "s", one.cpu, "perf script", cpu)
    table.bound(f"branches, on {len(os.sched_getaffinity(0))} cores", "s", usage["all"].wall)
    table.compare("memory", "MiB", one.peak_mib, "perf script", peak)
    growth = one.peak_mib / usage["small"].peak_mib
    table.bound("memory, over a tenth of the trace", "x", growth, at_most=1.25)
    table.show()


if __name__ == "__main__":
    main()
