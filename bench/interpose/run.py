"""What `lastlap run --record` adds to a call, in LAP_TRACEs of the same run, and to redis-server.

Each run gives the median of 100 batches, and each figure is the median of the runs, less that of
the same program under plain `lastlap run`. A read is measured twice: in front of a read() that
returns at once, and with the kernel reading /dev/zero. strace is given the second.

redis-benchmark and the server share this machine, over a unix socket, with 50 clients and no
pipelining. The server's CPU time for each request shows the cost whichever of them is the limit.
"""

import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from harness import BUILD, TOOL, Command, Table, installed, interleave, measure, medians, scratch

CALLS = BUILD / "bench/interpose/calls"
INSTANT = {"LD_PRELOAD": str(BUILD / "bench/interpose/libinstant-read.so")}
BATCH = 5000
REQUESTS = 30_000


def recorded(kind: str) -> Command:
    return [TOOL, "run", *(["--record", kind] if kind else []), "--"]


def nanoseconds(
    prefix: Command, call: str, size: int = 0, batch: int = BATCH, instant: bool = False
) -> float:
    command = [*prefix, CALLS, call, size, batch]
    return float(measure(command, env=INSTANT if instant else None, keep_output=True).output)


def add_calls(table: Table) -> None:
    cases = {
        "read of 64 bytes": ("io", partial(nanoseconds, call="read", size=64, instant=True), 4),
        "read of 1,500 bytes": (
            "io",
            partial(nanoseconds, call="read", size=1500, instant=True),
            4,
        ),
        "read of 64 bytes, in the kernel": ("io", partial(nanoseconds, call="read", size=64), 4),
        "malloc and free": ("heap", partial(nanoseconds, call="malloc"), 2.5),
        "uncontended lock and unlock": ("locks", partial(nanoseconds, call="lock"), 0.25),
    }
    contenders: dict[str, Callable[[], float]] = {
        "trace": partial(nanoseconds, recorded(""), "trace")
    }
    for name, (kind, run, _) in cases.items():
        contenders[name] = partial(run, recorded(kind))
        contenders[f"plain {name}"] = partial(run, recorded(""))
    if installed("strace"):
        strace = ["strace", "-f", "-e", "trace=read", "-s", "256", "-o", "/dev/null"]
        contenders["strace"] = partial(nanoseconds, strace, "read", 64, 20)
    ns = medians(contenders)

    table.bound("LAP_TRACE", "ns", ns["trace"])
    for name, (_, _, limit) in cases.items():
        added = ns[name] - ns[f"plain {name}"]
        table.bound(f"{name} adds", "LAP_TRACEs", added / ns["trace"], at_most=limit)
    name = "read of 64 bytes, in the kernel"
    floor = ns[f"plain {name}"]
    theirs = ns["strace"] - floor if "strace" in ns else None
    table.compare(f"{name}, adds", "ns", max(ns[name] - floor, 1), "strace", theirs, 200)


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def serve(folder: Path, kind: str) -> tuple[float, float]:
    """Requests a second, and the server's microseconds for each."""
    socket, pid_file = folder / "redis.sock", folder / "redis.pid"
    server = ["redis-server", "--port", "0", "--unixsocket", socket, "--pidfile", pid_file]
    command = [str(word) for word in [*recorded(kind), *server, "--save", "", "--dir", folder]]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not (socket.exists() and pid_file.exists()):
                time.sleep(0.01)
            time.sleep(0.05)
            pid = int(pid_file.read_text())
            before = cpu_seconds(pid)
            load: Command = ["redis-benchmark", "-s", socket, "-t", "set,get", "-n", REQUESTS, "-q"]
            wall = measure(load).wall
            return 2 * REQUESTS / wall, (cpu_seconds(pid) - before) / (2 * REQUESTS) * 1e6
        finally:
            process.terminate()


def add_redis(table: Table, folder: Path) -> None:
    if not installed("redis-server", "redis-benchmark"):
        table.skip("redis-benchmark", "redis is not installed")
        return
    runs = interleave({kind: partial(serve, folder, kind) for kind in ("", "io", "all")})
    rate = {kind: median(run[0] for run in each) for kind, each in runs.items()}
    cost = {kind: median(run[1] for run in each) for kind, each in runs.items()}
    for kind, target in ("io", 0.95), ("all", 0.9):
        what = f"redis-benchmark with --record {kind}"
        table.compare(what, "/s", rate[kind], "without", rate[""], target, higher_is_better=True)
        table.compare(f"{what}, server CPU", "us", cost[kind], "without", cost[""])


def main() -> None:
    table = Table("Recording an unedited program")
    with scratch() as folder:
        os.chdir(folder)
        add_calls(table)
        add_redis(table, folder)
    table.show()


if __name__ == "__main__":
    main()
