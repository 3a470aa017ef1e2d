"""`run --calls`: what a call costs, how long planning takes, and how many functions take jumps.

A call's figure is what tracing adds to a leaf function's call and return. Each run gives the
median of 100 batches of 10,000, and the figure is the median of the runs. Planning is the time
that a program of 10,000 functions, which does nothing, takes longer with all of them hooked.
"""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from harness import BUILD, TOOL, Command, Table, installed, measure, medians, race, scratch

LOOP = BUILD / "bench/calls/loop"
FUNCTIONS = 10000


def nanoseconds(command: Command) -> float:
    return float(measure(command, keep_output=True).output)


def uftrace(folder: Path, pattern: str, *command: str | Path) -> Command:
    return ["uftrace", "record", "-d", folder / "uftrace", "--no-libcall", "-P", pattern, *command]


def add_cost(table: Table, folder: Path) -> None:
    commands: dict[str, Command] = {
        "bare": [LOOP, "call"],
        "tracepoint": [LOOP, "trace"],
        "lastlap": [TOOL, "run", "--calls", "leaf", "--", LOOP, "call"],
    }
    if installed("uftrace"):
        commands["uftrace"] = uftrace(folder, "leaf", LOOP, "call")
    ns = medians({name: partial(nanoseconds, command) for name, command in commands.items()})
    added = {name: figure - ns["bare"] for name, figure in ns.items()}
    if any(added[name] < ns["tracepoint"] for name in commands.keys() & {"lastlap", "uftrace"}):
        raise RuntimeError(f"the function was not traced: {ns}")
    what = "a call and its return"
    table.compare(what, "ns", added["lastlap"], "uftrace record -P", added.get("uftrace"), 6)
    table.compare(what, "ns", added["lastlap"], "one LAP_TRACE", ns["tracepoint"], 1 / 2.5)


def make_program(folder: Path) -> Path:
    """Ten copies of one object's functions, which compiles ten times as fast."""
    body = "if (x > {0}) return f(x - 1) + 2; while (f(x) & 1) x += {0}; return f(x * 3);"
    source = "long f(long);\n" + "".join(
        f"__attribute__((used)) static long f{i}(long x) {{ {body.format(i)} }}\n"
        for i in range(FUNCTIONS // 10)
    )
    (folder / "many.c").write_text(source)
    (folder / "main.c").write_text("long f(long x) { return x; }\nint main(void) { return 0; }\n")
    measure(["cc", "-O2", "-c", "many.c", "main.c"], cwd=folder)
    measure(["cc", "main.o", *["many.o"] * 10, "-o", "many"], cwd=folder)
    return folder / "many"


def add_planning(table: Table, folder: Path) -> None:
    program = make_program(folder)
    usage = race(
        {
            "bare": [TOOL, "run", "--", program],
            "lastlap": [TOOL, "run", "--calls", "*", "--", program],
            "uftrace": uftrace(folder, ".", program),
        }
    )
    ours = (usage["lastlap"].wall - usage["bare"].wall) * 1000
    theirs = usage["uftrace"].wall * 1000 if "uftrace" in usage else None
    what = f"planning and patching {FUNCTIONS:,} functions"
    table.compare(what, "ms", ours, "uftrace record -P .", theirs)
    table.bound(what, "ms", ours, at_most=1000)


def add_coverage(table: Table) -> None:
    what = "redis-server's exported functions with jumps at the entry and every exit"
    server = shutil.which("redis-server")
    if not server or not installed("nm"):
        table.skip(what, "redis-server is not installed")
        return
    symbols = measure(["nm", "-D", "--defined-only", server], keep_output=True).output
    total = len(set(re.findall(r"^(\w+) [TW] ", symbols, re.MULTILINE)))
    command = [str(TOOL), "run", "--calls", "redis-server!*", "--", server, "--version"]
    warnings = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    left_out = re.search(r"leaves out (\d+) of", warnings)
    if warnings and not left_out:
        raise RuntimeError(warnings)
    table.bound(what, "%", 100 - 100 * int(left_out[1] if left_out else 0) / total, at_least=97)


def main() -> None:
    table = Table("Calls")
    with scratch() as folder:
        add_cost(table, folder)
        add_planning(table, folder)
        add_coverage(table)
    table.show()


if __name__ == "__main__":
    main()
