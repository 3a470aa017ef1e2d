"""How long a dump takes and how large it is, beside a core of the same process.

The process (heavy.c) has 2 GiB resident, and eight threads with full 1 MiB rings that refer to
16 MiB. A crash is timed from the fault until the dump is published; a core until its last write,
by the file's time. Neither counts the kernel's freeing of the memory afterwards. The kernel never
syncs a core, so the dumps that are compared with it have LASTLAP_SYNC=0; the default is given too.
A crash is dumped by one thread, as a core is; a snapshot uses up to four cores, and is also timed
on one. Where the kernel does not write cores into the working folder, gdb's gcore does.
"""

import json
import os
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import BUILD, ROUNDS, TOOL, Table, installed, interleave, measure, scratch

MIB = 1 << 20
CORE_LIMIT = resource.getrlimit(resource.RLIMIT_CORE)[1]
KERNEL_WRITES_CORES = CORE_LIMIT == resource.RLIM_INFINITY and Path(
    "/proc/sys/kernel/core_pattern"
).read_text().startswith("core")


@dataclass
class Cost:
    milliseconds: float
    mib: float


@contextmanager
def heavy(
    folder: Path, core: bool = False, sync: bool = False
) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(
        [BUILD / "bench/dump/heavy"],
        cwd=folder,
        env={**os.environ, "LASTLAP_HANDLER": "0" if core else "1", "LASTLAP_SYNC": f"{sync:d}"},
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_CORE, (CORE_LIMIT * core, CORE_LIMIT)
        ),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        assert process.stdout and process.stdout.readline() == "ready\n"
        yield process
        process.kill()
    # Leaves no arena behind.
    measure([TOOL, "recover", process.pid], status=None)
    shutil.rmtree(folder / "dumps", ignore_errors=True)


def size_of(dump: str) -> float:
    return sum(file.stat().st_size for file in Path(dump).iterdir()) / MIB


def check(dump: str) -> None:
    """The figures count only if the dump has all that the process referred to."""
    lines = measure([TOOL, "print", "--json", dump], keep_output=True).output.splitlines()
    frames = [json.loads(line)["fields"]["frame"] for line in lines if '"name":"rx"' in line]
    captured = sum(len(frame["bytes"]) // 2 for frame in frames)
    if captured < 15.9 * MIB or len(lines) < 8 * 45000:
        raise RuntimeError(f"{dump} has only {len(lines)} events and {captured} referenced bytes")


def dump_both_ways(folder: Path, sync: bool) -> dict[str, Cost]:
    suffix = ", synced" if sync else ""
    with heavy(folder, sync=sync) as process:
        assert process.stdin and process.stdout
        usage = measure([TOOL, "snapshot", process.pid], keep_output=True)
        start = time.perf_counter()
        process.stdin.close()
        crash = process.stdout.readline().removeprefix("lastlap: dump written to ").strip()
        elapsed = time.perf_counter() - start
        check(crash)
        check(usage.output.strip())
        return {
            "crash dump" + suffix: Cost(elapsed * 1000, size_of(crash)),
            "snapshot" + suffix: Cost(usage.wall * 1000, size_of(usage.output.strip())),
        }


def snapshot_on_one_core(folder: Path) -> dict[str, Cost]:
    with heavy(folder) as process:
        pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
        usage = measure([*pinned, TOOL, "snapshot", process.pid], keep_output=True)
        return {"snapshot, one core": Cost(usage.wall * 1000, size_of(usage.output.strip()))}


def write_core(folder: Path) -> dict[str, Cost]:
    with heavy(folder, core=KERNEL_WRITES_CORES) as process:
        assert process.stdin
        start = time.time()
        if KERNEL_WRITES_CORES:
            process.stdin.close()
            process.wait()
        else:
            measure(["gcore", process.pid], cwd=folder)
    core = next(folder.glob("core*"))
    status = core.stat()
    core.unlink()
    return {"core": Cost((status.st_mtime - start) * 1000, status.st_blocks * 512 / MIB)}


def show_checks() -> None:
    sizes = [16, 64, 1500, 9000]
    lines = measure([BUILD / "bench/dump/check", *sizes], keep_output=True).output.splitlines()
    table = Table("LAP_CHECK's digest: the best of 200 rounds, in turns")
    for size, line in zip(sizes, lines):
        ours, crc = map(float, line.split())
        table.compare(f"{size} bytes", "ns", ours, "CRC32C", crc, 1 / 1.5)
    table.show()


def main() -> None:
    with scratch() as folder:
        contenders = {
            "lastlap": lambda: dump_both_ways(folder, False),
            "one core": lambda: snapshot_on_one_core(folder),
            "synced": lambda: dump_both_ways(folder, True),
        }
        if KERNEL_WRITES_CORES or installed("gcore"):
            contenders["core"] = lambda: write_core(folder)
        costs = {
            name: Cost(
                median(r[name].milliseconds for r in runs), median(r[name].mib for r in runs)
            )
            for runs in interleave(contenders, min(ROUNDS, 3)).values()
            for name in runs[0]
        }

    core, peer = costs.pop("core", None), "kernel core" if KERNEL_WRITES_CORES else "gcore"
    table = Table("Dumping a 2 GiB process: 8 full rings and 16 MiB of references")
    for name, cost in costs.items():
        target = 75 if name in ("crash dump", "snapshot") else None
        table.compare(
            name, "ms", cost.milliseconds, peer, core.milliseconds if core else None, target
        )
    crash = costs["crash dump"]
    table.compare("size", "MiB", crash.mib, peer, core.mib if core else None)
    table.show()
    show_checks()


if __name__ == "__main__":
    main()
