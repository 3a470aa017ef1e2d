"""Long history: its size, what draining costs, and the memory that reading it takes.

The steady program records a u64, a u32 and a pointer at about 20 million events a second, with
arithmetic between them. The supervisor's CPU time is that of the whole run less the program's.
LTTng gets the same events at whatever rate it allows, in as large a buffer, and writes them to the
same disk. The demo's events have a checksum, and one in four keeps 64 bytes of a packet.
"""

import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import BUILD, TOOL, Command, Table, installed, interleave, measure, scratch

STEADY = BUILD / "bench/history/steady"
EVENTS = 20_000_000
RATE = 20e6
HISTORY = (TOOL, "run", "--history", "1G", "--")
# Root's session daemon would be the whole machine's. This makes root pass for a user.
AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


@dataclass(frozen=True)
class Run:
    wall: float
    cpu: float
    others_cpu: float
    peak_mib: float


def count(trace: Path, *options: str) -> int:
    return int(measure([TOOL, "print", "--count", *options, trace], keep_output=True).output)


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def only_dump() -> Path:
    return next(Path(os.environ["LASTLAP_DIR"]).glob("[!.]*"))


def run(command: Command) -> Run:
    shutil.rmtree(os.environ["LASTLAP_DIR"], ignore_errors=True)
    usage = measure(command, env={"LASTLAP_RING": "4M"}, keep_output=True)
    wall, cpu = map(float, usage.output.split())
    return Run(wall, cpu, usage.cpu - cpu, usage.peak_mib)


def steps_for_rate() -> int:
    def cost(steps: int) -> float:
        return min(run([STEADY, EVENTS // 10, steps]).cpu for _ in range(3)) / (EVENTS // 10)

    low, high = cost(20), cost(120)
    return max(1, int(20 + 100 * (1 / RATE - low) / (high - low)))


def with_lttng(folder: Path, steps: int) -> tuple[Run, float] | None:
    """The run, and the bytes for each event that reached the disk."""
    program = STEADY.with_name("steady_lttng")
    if not installed("lttng-sessiond", program):
        return None
    os.environ["LTTNG_HOME"] = str(folder)
    daemon = subprocess.Popen([*AS_USER, "lttng-sessiond", "--no-kernel", "--quiet"])
    try:
        for _ in range(100):
            if (folder / ".lttng/client-lttng-sessiond").exists():
                break
            time.sleep(0.1)
        lttng = [*AS_USER, "lttng", "--no-sessiond"]
        for command in (
            f"create bench --output={folder / 'lttng'}",
            "enable-channel -u ring --subbuf-size=1M --num-subbuf=4",
            "enable-event -u -c ring bench:trace",
            "start",
        ):
            measure([*lttng, *command.split()])
        result = run([*AS_USER, program, EVENTS // 10, steps])
        measure([*lttng, "destroy", "bench"])
    finally:
        daemon.terminate()
        daemon.wait()
    return result, size_of(folder / "lttng") / count(folder / "lttng")


def main() -> None:
    table = Table("Long history")
    with scratch() as folder:
        measure([*HISTORY, BUILD / "examples/demo/flowmeter"], status=None)
        per_event = size_of(only_dump() / "history") / count(only_dump())
        table.bound("on disk, the demo's events", "B", per_event, at_most=2.5)

        steps = steps_for_rate()
        commands = {"plain": [TOOL, "run", "--"], "history": list(HISTORY)}
        runs = interleave(
            {
                name: partial(run, [*start, STEADY, EVENTS, steps])
                for name, start in commands.items()
            }
        )
        plain, ours = (min(runs[name], key=lambda one: one.cpu) for name in commands)
        table.compare("the program's time", "s", ours.cpu, "without history", plain.cpu, 0.97)
        table.bound("the supervisor's memory", "MiB", ours.peak_mib, at_most=64)

        last = run([*HISTORY, STEADY, EVENTS, steps])
        kept = count(only_dump(), "-e", "trace")
        per_event = size_of(only_dump() / "history") / kept
        table.bound("drained by one core", "M/s", kept / last.others_cpu / 1e6, at_least=20)
        table.bound(f"lost at {EVENTS / last.wall / 1e6:.0f} M/s", "", EVENTS - kept, at_most=0)
        long = measure([TOOL, "print", "--count", only_dump()])
        run([*HISTORY, STEADY, EVENTS // 10, steps])
        short = measure([TOOL, "print", "--count", only_dump()])
        table.compare(
            "memory to read it", "MiB", long.peak_mib, "a tenth of it", short.peak_mib, 0.9
        )

        theirs = with_lttng(folder, steps)
        table.compare("on disk, each event", "B", per_event, "LTTng", theirs and theirs[1])
        their_ns = theirs and theirs[0].cpu / (EVENTS // 10) * 1e9
        table.compare("an event and its work", "ns", ours.cpu / EVENTS * 1e9, "LTTng", their_ns)
    table.show()


if __name__ == "__main__":
    main()
