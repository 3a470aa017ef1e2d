"""Kernel events: how fast they are read, and how often their tgids are right.

Speed. Two pairs of processes pass a byte back and forth and start threads, while the default events
are recorded into several instances at once. Then one instance is emptied through the library, with
the merge, every field and the task model, and another as the text of trace_pipe, whose lines are
only counted. A third becomes a trace.dat, which `lastlap print` and `trace-cmd report` write as
text to /dev/null. Times are CPU time, user and system.

Right answers. tests/kernel/census.c starts short-lived threads and processes that write down their
own ids, and checks each tgid in each event. /proc and saved_tgids are asked as the events are read.
saved_tgids changes global state and a pid_max of 330 needs a whole machine, so those run in an
emulated guest. LASTLAP_BENCH_GUEST_TASKS sets how many tasks each run there has.
"""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path
from typing import Any

from harness import BUILD, ROOT, ROUNDS, TOOL, Table, installed, measure, race, scratch

DRAIN = BUILD / "bench/kernel/drain"
CENSUS = BUILD / "bench/kernel/census"
GUEST_KERNEL = Path(os.environ.get("LASTLAP_GUEST_KERNEL", ROOT / "build/guest/vmlinuz"))
GUEST_TASKS = int(os.environ.get("LASTLAP_BENCH_GUEST_TASKS", "20000"))
ROUND_TRIPS = 150_000

GUEST_SCRIPT = f"""
mount -t tracefs tracefs /sys/kernel/tracing
cd /sys/kernel/tracing
echo 1 > options/record-tgid
echo 1 > events/sched/sched_wakeup_new/enable
echo 330 > /proc/sys/kernel/pid_max
echo 299 > /proc/sys/kernel/ns_last_pid
census -a -p -s saved_tgids {GUEST_TASKS} /bin/true 2> /dev/null
census -a -p -s saved_tgids -l {GUEST_TASKS // 2} /bin/true 2> /dev/null
"""


def refusal() -> str:
    result = subprocess.run([TOOL, "watch", "true"], capture_output=True, text=True)
    return "may not trace the kernel" if result.returncode else ""


def compare_live(table: Table, trace: Path) -> int:
    runs = [
        json.loads(
            measure([DRAIN, ROUND_TRIPS, *([] if turn else [trace])], keep_output=True).output
        )
        for turn in range(ROUNDS)
    ]
    library, text = (
        statistics.median(run[name]["events"] / run[name]["seconds"] / 1e6 for run in runs)
        for name in ("library", "text")
    )
    table.compare(
        "library, with merge and task model",
        "M events/s",
        library,
        "trace_pipe",
        text,
        15,
        higher_is_better=True,
    )
    return int(measure([TOOL, "print", "--count", trace], keep_output=True).output)


def compare_print(table: Table, what: str, trace: Path, count: int) -> None:
    usage = race({"ours": [TOOL, "print", trace], "peer": ["trace-cmd", "report", "-i", trace]})
    rates = {name: count / used.cpu / 1e6 for name, used in usage.items()}
    table.compare(
        what,
        "M events/s",
        rates["ours"],
        "trace-cmd report",
        rates.get("peer"),
        10,
        higher_is_better=True,
    )


def add_census(table: Table, what: str, result: Any, methods: list[str]) -> None:
    what = f"{what} ({result['tasks']:,} tasks, {result['checked']:,} answers)"
    wrong, unknown = result["model"]
    table.bound(f"{what}: wrong", "", wrong, at_most=0)
    table.bound("  unknown", "", unknown, at_most=None if result["losses"] else 0)
    for method in methods:
        name = "/proc" if method == "proc" else method
        table.bound(f"  by {name}: wrong", "", result[method][0])
        table.bound(f"  by {name}: unknown", "", result[method][1])


def count_in_guest(table: Table) -> None:
    if not installed("qemu-system-x86_64", "busybox", "cpio") or not GUEST_KERNEL.exists():
        table.skip("pid_max 330", "needs qemu, busybox, cpio and scripts/guest-kernel")
        return
    output = subprocess.check_output(
        [ROOT / "scripts/guest", CENSUS],
        input=GUEST_SCRIPT,
        text=True,
        env={"LASTLAP_GUEST_TIMEOUT": "3600", **os.environ},
    )
    for what, line in zip(("pid_max 330", "pid_max 330, with losses"), output.splitlines()):
        add_census(table, what, json.loads(line), ["proc", "saved_tgids"])


def main() -> None:
    speed, answers = Table("Reading kernel events"), Table("The tgids of kernel events")
    if why := refusal():
        speed.skip("library and print", why)
        answers.skip("this machine", why)
    else:
        with scratch() as folder:
            count = compare_live(speed, folder / "v6.dat")
            compare_print(speed, "print, trace.dat 6", folder / "v6.dat", count)
            if installed("trace-cmd"):
                form = ["--file-version", "7", "--compression", "zstd"]
                measure(["trace-cmd", "convert", *form, "-i", "v6.dat", "-o", "v7.dat"], cwd=folder)
                compare_print(speed, "print, trace.dat 7 with zstd", folder / "v7.dat", count)
        census = measure([CENSUS, "-p", 20_000, shutil.which("true") or ""], keep_output=True)
        add_census(answers, "this machine", json.loads(census.output), ["proc"])
    speed.show()
    count_in_guest(answers)
    answers.show()


if __name__ == "__main__":
    main()
