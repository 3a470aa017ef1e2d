"""Runs bench/AREA/run.py for the areas named, or for all, and counts the targets met and missed.

A miss is a result and not a failure: the exit status is 1 only if a benchmark could not run.
"""

import os
import platform
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

BENCH = Path(__file__).resolve().parent


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release()}"


def run_area(script: Path, results: Counter[str]) -> bool:
    """Passes the area's output through, counting the last cell of each row."""
    environment = {**os.environ, "PYTHONPATH": str(BENCH)}
    command = ["setpriv", "--pdeathsig=INT", sys.executable, str(script)]  # It ends when we do.
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            results.update(re.findall(r"\| (met|MISS|not run) *\|$", line))
    return process.returncode == 0


def main(wanted: list[str]) -> int:
    scripts = {script.parent.name: script for script in sorted(BENCH.glob("*/run.py"))}
    for area in wanted:
        if area not in scripts:
            print(f"no benchmark '{area}'; there are: {', '.join(scripts)}", file=sys.stderr)
            return 2

    print(describe_machine(), flush=True)
    results: Counter[str] = Counter()
    failed = [area for area in wanted or scripts if not run_area(scripts[area], results)]
    print(f"\n{results['met']} met, {results['MISS']} missed, {results['not run']} not run")
    if failed:
        print(f"could not run: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
