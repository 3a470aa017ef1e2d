"""Checks that each folder under src/ includes only what its place in the design allows."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The recorder links libc alone, so of base it may use only what needs no code, and parse.c.
BARE_BASE = ("base/cursor.h", "base/macros.h", "base/parse.h", "base/search.h")
BARE = (*BARE_BASE, "arch/", "os/", "format/")
RECORDER = (*BARE, "arena/", "dump/", "record/")
COMMON = ("base/", "arch/", "os/", "format/")
MODEL = (*COMMON, "timeline/")

# What a folder may include, as prefixes, besides itself and the public headers.
ALLOWED = {
    "arch": BARE_BASE,
    "os": (*BARE_BASE, "base/error.h", "base/scope.h", "base/vec.h", "arch/"),
    "format": (*BARE_BASE, "arch/"),
    "arena": BARE,
    "dump": (*BARE, "arena/"),
    "record": (*RECORDER, "probe/agent/"),
    "interpose": RECORDER,
    "base": (),
    "timeline": COMMON,
    "symbols": COMMON,
    "ctf": MODEL,
    "kernel": MODEL,
    "hw": (*MODEL, "symbols/"),
    "pack": (*MODEL, "ctf/"),
    "open": (*MODEL, "ctf/", "kernel/", "hw/", "pack/"),
    "analysis": (*MODEL, "symbols/", "hw/"),
    "views": (*MODEL, "symbols/", "hw/", "analysis/"),
    "capture": (*COMMON, "symbols/", "kernel/", "hw/"),
    "probe": (*COMMON, *RECORDER, "symbols/"),
    "supervise": (*COMMON, "arena/", "dump/", "symbols/", "capture/", "probe/"),
    "remote": (*MODEL, "symbols/", "hw/", "capture/"),
    "dpdk": (*MODEL, *RECORDER, "ctf/"),
    "cli": ("",),
}


def internal_includes(file: Path, src: Path) -> Iterator[tuple[int, str]]:
    """Each header under src/ that a file includes, however it is spelled, with its line."""
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*["<]([^">]+)', line):
            for folder in (file.parent, src):
                header = Path(os.path.normpath(folder / match[1]))
                if header.is_file() and header.is_relative_to(src):
                    yield number, str(header.relative_to(src))
                    break


def violations(root: Path) -> Iterator[str]:
    src = root / "src"
    for file in sorted([*src.rglob("*.[ch]"), *(root / "include").rglob("*.h")]):
        place = file.relative_to(root)
        folder = place.parts[1] if place.parts[0] == "src" else "include"
        allowed = (f"{folder}/", *ALLOWED.get(folder, ()))
        for number, header in internal_includes(file, src):
            if not header.startswith(allowed):
                yield f"{place}:{number}: {folder} may not include {header}"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else ROOT))
    sys.exit("\n".join(found) or None)
