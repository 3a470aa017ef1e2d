"""What the benchmarks share: measuring, taking turns, and the table of results.

Contenders take turns within each round, so that a change in the machine's load falls on all of
them alike, and each figure is the median of its rounds.

    table = Table("Reading a trace")
    usage = race({"lastlap": [TOOL, "print", trace], "babeltrace2": ["babeltrace2", trace]})
    table.compare("print", "s", usage["lastlap"].wall, "babeltrace2", usage["babeltrace2"].wall, 5)
    table.bound("print, memory", "MiB", usage["lastlap"].peak_mib, at_most=64)
    table.show()
"""

import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("LASTLAP_BUILD", ROOT / "build/release")).resolve()
TOOL = BUILD / "src/lastlap"
ROUNDS = int(os.environ.get("LASTLAP_BENCH_ROUNDS", "5"))

Command = Sequence[str | int | Path]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Usage:
    """What one run of a command cost. Times are in seconds; cpu is user plus system."""

    wall: float
    cpu: float
    peak_mib: float
    output: str = ""


def installed(*programs: str | Path) -> bool:
    return all(shutil.which(program) for program in programs)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder, which also receives the dumps of the commands that run meanwhile."""
    with tempfile.TemporaryDirectory(prefix="lastlap-bench-") as folder:
        os.environ["LASTLAP_DIR"] = os.path.join(folder, "dumps")
        yield Path(folder)


def measure(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    status: int | None = 0,
    keep_output: bool = False,
) -> Usage:
    """Runs a command, which must exit with `status` unless that is None. env adds to the present.

    Standard output goes to /dev/null unless it is kept. GNU time takes the peak, because a child
    of this process would inherit Python's.
    """
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as peak:
        before, start = _children_cpu(), time.perf_counter()
        result = subprocess.run(
            ["time", "--quiet", "--format=%M", f"--output={peak.name}", *words],
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdout=subprocess.PIPE if keep_output else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        wall, cpu = time.perf_counter() - start, _children_cpu() - before
        if status is not None and result.returncode != status:
            raise RuntimeError(f"{words} exited with {result.returncode}:\n{result.stderr[-2000:]}")
        return Usage(wall, cpu, int(peak.read()) / 1024, result.stdout or "")


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def interleave(
    contenders: Mapping[str, Callable[[], Result]], rounds: int = ROUNDS
) -> dict[str, list[Result]]:
    """Calls each contender once a round. The order turns, so that none always runs first."""
    names = list(contenders)
    results: dict[str, list[Result]] = {name: [] for name in names}
    for turn in range(rounds):
        for place in range(len(names)):
            name = names[(turn + place) % len(names)]
            results[name].append(contenders[name]())
    return results


def medians(
    contenders: Mapping[str, Callable[[], float]], rounds: int = ROUNDS
) -> dict[str, float]:
    """For contenders that each give one figure."""
    results = interleave(contenders, rounds)
    return {name: statistics.median(figures) for name, figures in results.items()}


def median_usage(runs: Sequence[Usage]) -> Usage:
    return Usage(
        statistics.median(run.wall for run in runs),
        statistics.median(run.cpu for run in runs),
        statistics.median(run.peak_mib for run in runs),
        runs[-1].output,
    )


def race(commands: Mapping[str, Command], rounds: int = ROUNDS) -> dict[str, Usage]:
    """The median usage of each command. One that is not installed is left out of the result."""
    contenders = {
        name: partial(measure, command)
        for name, command in commands.items()
        if installed(str(command[0]))
    }
    return {name: median_usage(runs) for name, runs in interleave(contenders, rounds).items()}


def _figure(value: float, unit: str) -> str:
    digits = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 1 else 3
    return f"{value:,.{digits}f} {unit}".rstrip()


def _verdict(met: bool) -> str:
    return "met" if met else "MISS"


class Table:
    """Results, printed as Markdown. A ratio above 1 always means that lastlap is ahead."""

    HEADINGS = ("Measure", "lastlap", "Peer", "Ratio", "Target", "Result")

    def __init__(self, title: str) -> None:
        self.title = title
        self.rows: list[tuple[str, ...]] = []

    def compare(
        self,
        what: str,
        unit: str,
        ours: float,
        peer: str,
        theirs: float | None,
        target: float | None = None,
        *,
        higher_is_better: bool = False,
    ) -> None:
        """A row beside a peer. `target` is the least ratio; `theirs` is None for a missing peer."""
        goal = "" if target is None else f"{target:.3g}x or more"
        if theirs is None:
            cells = (f"{peer}: not installed", "", goal, "not run")
        else:
            ahead, behind = (ours, theirs) if higher_is_better else (theirs, ours)
            ratio = ahead / behind if behind else float("inf")
            result = "" if target is None else _verdict(ratio >= target)
            cells = (f"{peer}: {_figure(theirs, unit)}", f"{ratio:,.2f}x", goal, result)
        self.rows.append((what, _figure(ours, unit), *cells))

    def bound(
        self,
        what: str,
        unit: str,
        ours: float,
        *,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        """A row with no peer, and with an absolute target or none."""
        goal, result = "", ""
        if at_most is not None:
            goal, result = f"{at_most:,g} {unit} or less", _verdict(ours <= at_most)
        elif at_least is not None:
            goal, result = f"{at_least:,g} {unit} or more", _verdict(ours >= at_least)
        self.rows.append((what, _figure(ours, unit), "", "", goal, result))

    def skip(self, what: str, why: str) -> None:
        self.rows.append((what, "", why, "", "", "not run"))

    def show(self) -> None:
        widths = [max(map(len, column)) for column in zip(self.HEADINGS, *self.rows)]
        rule = tuple("-" * width for width in widths)
        print(f"\n### {self.title}\n")
        for row in (self.HEADINGS, rule, *self.rows):
            cells = (cell.ljust(width) for cell, width in zip(row, widths))
            print("| " + " | ".join(cells) + " |", flush=True)
