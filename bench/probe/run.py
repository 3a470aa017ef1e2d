"""What a probe adds to a call, beside a LAP_TRACE in the same process and a uprobe of bpftrace.

Each figure is the median of 41 rounds of CPU time, less that of the same function without a probe.
"""

import re
import shutil
from pathlib import Path

from harness import BUILD, TOOL, Command, Table, installed, measure, scratch

LIBRARIES = str(BUILD / "src/record")
PROBES = """
arguments { $request, $flags }
member { $request->length, $flags }
string { str($request->path), $flags }
condition { $request, $flags } if $flags < 0
"""


def added(command: Command) -> dict[str, float]:
    output = measure(command, keep_output=True, env={"LD_LIBRARY_PATH": LIBRARIES}).output
    times = {name: float(ns) for name, ns in re.findall(r"^(\w+)=([\d.]+)$", output, re.M)}
    return {name: ns - times["bare"] for name, ns in times.items()}


def uprobe(program: Path) -> float:
    """The program is a private copy, so that no other process gets the uprobe."""
    script = f"uprobe:{program}:arguments {{ @last = (arg0, arg1); }}"
    return added(["bpftrace", "-e", script, "-c", f"{program} 500"])["arguments"]


def main() -> None:
    table = Table("Probes")
    with scratch() as folder:
        program = Path(shutil.copy(BUILD / "bench/probe/loop", folder))
        ours = added([TOOL, "run", "--probe", PROBES, "--", program])
        two, trace = ours["arguments"], ours["traced"]
        table.compare("two arguments", "ns", two, "LAP_TRACE", trace, 1 / 1.5)
        try:
            theirs = uprobe(program) if installed("bpftrace") else None
            table.compare("two arguments", "ns", two, "bpftrace", theirs, 100)
        except (RuntimeError, KeyError):
            table.skip("two arguments", "bpftrace could not attach; it needs root")
        table.compare("a member and an argument", "ns", ours["member"], "LAP_TRACE", trace)
        table.compare("a 16-byte string and an argument", "ns", ours["string"], "LAP_TRACE", trace)
        table.compare("a condition that is false", "ns", ours["condition"], "LAP_TRACE", trace)
    table.show()


if __name__ == "__main__":
    main()
