"""Records one workload with each real tracer, for the tests and the benchmark.

Each function takes the folder of the built programs, an empty folder and a number of events, and
returns the trace's folder.
"""

import os
import subprocess
from pathlib import Path

BYTES_PER_EVENT = 48  # More than any of the three needs.


def _run(*command: str | int | Path, **environment: str) -> None:
    words = [str(word) for word in command]
    result = subprocess.run(
        words, env={**os.environ, **environment}, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        raise RuntimeError(f"{words} exited with {result.returncode}:\n{result.stderr[-2000:]}")


def _thread_mib(count: int) -> int:
    return count // 2 * BYTES_PER_EVENT // 2**20 + 1


def record_lastlap(programs: Path, folder: Path, count: int) -> Path:
    _run(
        programs / "lastlap_workload",
        count,
        LASTLAP_DIR=str(folder / "dumps"),
        LASTLAP_ARENA_DIR=str(folder / "arenas"),
        LASTLAP_RING=f"{_thread_mib(count)}M",
        LASTLAP_QUOTA="64G",
    )
    return next(folder.glob("dumps/[!.]*/metadata")).parent


def record_dpdk(programs: Path, folder: Path, count: int) -> Path:
    cpus = sorted(os.sched_getaffinity(0))
    _run(
        programs / "dpdk_workload",
        *"--no-huge --no-pci --no-telemetry --no-shconf -m 64 --trace-mode=discard".split(),
        f"--lcores=0@{cpus[0]},1@{cpus[-1]}",
        r"--trace=^net\.p",
        f"--trace-bufsz={_thread_mib(count)}M",
        f"--trace-dir={folder}/trace",
        "--",
        count,
        RUNTIME_DIRECTORY=str(folder),
    )
    return next(folder.glob("trace/*/metadata")).parent


def record_lttng(programs: Path, folder: Path, count: int, contexts: str = "") -> Path:
    script = Path(__file__).with_name("record_lttng")
    _run(script, folder, contexts, programs / "lttng_workload", count)
    return folder / "trace"
