"""What a dump costs the thread whose span ran late: under `run`, and by itself.

The task (late.c) sleeps through each cycle, so its caches are as cold as a periodic task's are. The
floor is a bare wake-up of another process, which the same thread makes in the same cycles.
"""

import shutil
from pathlib import Path
from statistics import median

from harness import BUILD, ROUNDS, TOOL, Command, Table, interleave, measure, scratch

CYCLES = 15
LATE = BUILD / "bench/deadline/late"
SETTINGS = {"LASTLAP_SLOW": "cycle=1ms", "LASTLAP_SLOW_INTERVAL": "0"}


def microseconds(command: Command, folder: Path) -> list[float]:
    """For the end of a late span, and for a bare wake-up."""
    output = measure(command, env=SETTINGS, keep_output=True).output
    count = len(list(folder.glob("dumps/[!.]*/metadata")))
    if count <= CYCLES // 2:
        raise RuntimeError(f"only {count} of {CYCLES} late cycles were dumped")
    shutil.rmtree(folder / "dumps")
    return [int(word) / 1000 for word in output.split()]


def main() -> None:
    with scratch() as folder:
        contenders = {
            "run": lambda: microseconds([TOOL, "run", LATE], folder),
            "alone": lambda: microseconds([LATE], folder),
        }
        runs = interleave(contenders, min(ROUNDS, 3))
    flag, wake = (median(figures) for figures in zip(*runs["run"]))
    alone = median(end for end, _ in runs["alone"])

    table = Table("The end of a span that ran late")
    table.bound("under run", "us", flag, at_most=20)
    table.compare("beside the floor", "us", flag, "a bare wake-up", wake)
    table.compare("beside a dump by the thread", "us", flag, "without run", alone)
    table.show()


if __name__ == "__main__":
    main()
