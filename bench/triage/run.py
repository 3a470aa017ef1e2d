"""Times `lastlap triage` over 50 copies each of 40 dumps, and `lastlap report` on one dump.

A program is crashed for real in five ways, eight times each, so that addresses differ; those dumps
and their packs are copied to make up the number. The files are in the page cache. The peer is what
people run on each core of a fleet, `gdb -batch -ex bt`: it is timed on one core of the same crash.
"""

import os
import shutil
from pathlib import Path

from harness import BUILD, TOOL, Command, Table, installed, measure, race, scratch

DUMPS = 2000
WAYS = ("null", "assertion", "overflow", "in_handler", "use_after_free")
CRASHER = BUILD / "bench/triage/crasher"


def make_fleet(folder: Path) -> Path:
    """Fills folder/fleet and folder/packs, and returns one of the dumps."""
    for way in WAYS * 8:
        measure([CRASHER, way], status=None)
    dumps = sorted(Path(os.environ["LASTLAP_DIR"]).glob("[!.]*"))
    (folder / "packs").mkdir()
    for number in range(DUMPS):
        dump, pack = dumps[number % len(dumps)], folder / f"packs/{number}.tar.zst"
        shutil.copytree(dump, folder / f"fleet/{number}")
        if number < len(dumps):
            measure([TOOL, "pack", dump, "-o", pack])
        else:
            shutil.copy(folder / f"packs/{number % len(dumps)}.tar.zst", pack)
    return dumps[0]


def main() -> None:
    table = Table("From dumps to causes")
    with scratch() as folder:
        commands: dict[str, Command] = {"report": [TOOL, "report", make_fleet(folder)]}
        for kind, name in (("dumps", "fleet"), ("packs", "packs")):
            commands[kind] = [TOOL, "triage", folder / name]
            output = measure(commands[kind], keep_output=True).output
            assert output.startswith(f"{DUMPS} dumps in {len(WAYS)} groups\n"), output
        if installed("gdb"):
            gdb, core = ["gdb", "-nx", "-batch"], folder / "core"
            crash = ["-ex", "run", "-ex", f"gcore {core}", "--args"]
            measure([*gdb, *crash, CRASHER, WAYS[0]], env={"LASTLAP_ARENA_DIR": str(folder)})
            commands["gdb"] = [*gdb, "-ex", "bt", CRASHER, core]
        usage = race(commands)

    for kind in ("dumps", "packs"):
        table.bound(f"triage, {DUMPS:,} copies of 40 {kind}", "s", usage[kind].wall)
        table.bound("  memory", "MiB", usage[kind].peak_mib)
    peer = usage["gdb"].wall * 1000 if "gdb" in usage else None
    each = usage["dumps"].wall * 1000 / DUMPS
    table.compare("triage, each dump", "ms", each, "gdb bt", peer, 70)
    table.compare("report, one dump", "ms", usage["report"].wall * 1000, "gdb bt", peer)
    table.show()


if __name__ == "__main__":
    main()
