"""Checks that each file includes only what its folder may, and that no tag names two types."""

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

# What a folder may include, as prefixes, besides itself.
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
    "hw": (*MODEL, "symbols/", "kernel/"),
    "pack": (*MODEL, "ctf/"),
    "history": (*MODEL, "arena/", "dump/", "ctf/", "pack/"),
    "open": (*MODEL, "history/", "ctf/", "kernel/", "hw/", "pack/"),
    "analysis": (*MODEL, "symbols/"),
    "views": (*MODEL, "symbols/", "hw/", "analysis/"),
    "capture": (*COMMON, "symbols/", "kernel/", "hw/"),
    "probe": (*COMMON, *RECORDER, "symbols/"),
    "supervise": (*COMMON, "history/", "arena/", "dump/", "symbols/", "capture/", "probe/"),
    "remote": (*MODEL, "symbols/", "hw/", "capture/"),
    "dpdk": (*MODEL, *RECORDER, "ctf/", "probe/agent/hook.h"),
    "cli": ("",),
}

# A public header counts as part of the folder that implements it. Those of "format" describe
# events, and so serve the writing and the reading side alike.
PUBLIC = {
    "lastlap.h": "format",
    "lastlap/inline/": "format",
    "lastlap/read.h": "format",
    "lastlap/error.h": "base",
    "lastlap/kernel.h": "kernel",
    "lastlap/dpdk.h": "dpdk",
}


def includes(file: Path, root: Path) -> Iterator[tuple[int, Path]]:
    """Each of the project's headers that a file includes, however it is spelled, with its line."""
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*["<]([^">]+)', line):
            for folder in (file.parent, root / "src", root / "include"):
                header = Path(os.path.normpath(folder / match[1]))
                if header.is_file() and header.is_relative_to(root):
                    yield number, header.relative_to(root)
                    break


def folder_of(place: Path) -> str:
    if place.parts[0] == "src":
        return place.parts[1]
    name = "/".join(place.parts[1:])
    return next((owner for start, owner in PUBLIC.items() if name.startswith(start)), "include")


def may_include(place: Path, header: Path) -> bool:
    folder = folder_of(place)
    if place.parts[0] == "include":
        return header.parts[0] == "include" and folder_of(header) in (folder, "format", "base")
    name = "/".join((folder_of(header), *(header.parts[2:] or [header.name])))
    return name.startswith((f"{folder}/", *ALLOWED.get(folder, ())))


def violations(root: Path) -> Iterator[str]:
    tags: dict[str, Path] = {}
    for file in sorted([*(root / "src").rglob("*.[ch]"), *(root / "include").rglob("*.h")]):
        place = file.relative_to(root)
        for number, header in includes(file, root):
            if not may_include(place, header):
                yield f"{place}:{number}: {folder_of(place)} may not include {header}"
        for tag in re.findall(r"^(?:struct|union|enum) (lap_\w+) \{", file.read_text(), re.M):
            if tags.setdefault(tag, place) != place:
                yield f"{place}: {tag} already names a type in {tags[tag]}"


if __name__ == "__main__":
    found = list(violations(Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else ROOT))
    sys.exit("\n".join(found) or None)
