"""The check of the import rules between folders."""

import sys

import pytest

from support import ROOT, run


@pytest.mark.parametrize(
    "file, include, status",
    [
        ("src/dump/a.c", '"base/cursor.h"', 0),
        ("src/dump/a.c", '"base/vec.h"', 1),
        ("src/dump/a.c", '"../base/vec.h"', 1),
        ("src/dump/a.c", "<base/vec.h>", 1),
        ("src/views/print/a.c", '"base/vec.h"', 0),
        ("src/views/print/a.c", '"ctf/ctf.h"', 1),
        ("src/unplanned/a.c", '"base/vec.h"', 1),
        ("include/a.h", '"base/cursor.h"', 1),
        ("src/capture/a.c", "<lastlap/kernel.h>", 0),
        ("src/ctf/a.c", "<lastlap/kernel.h>", 1),
        ("src/ctf/a.c", "<lastlap/read.h>", 0),
        ("include/lastlap/kernel.h", "<lastlap/read.h>", 0),
        ("include/lastlap/read.h", "<lastlap/kernel.h>", 1),
    ],
)
def test_a_forbidden_include_is_named(tmp_path, file, include, status):
    public = ("include/lastlap/kernel.h", "include/lastlap/read.h")
    for name in ("src/base/cursor.h", "src/base/vec.h", "src/ctf/ctf.h", *public, file):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / file).write_text(f"\n#include {include}\n")
    result = run(sys.executable, ROOT / "scripts/check_imports.py", tmp_path, status=status)
    assert result.stderr.startswith(f"{file}:2: ") == bool(status)


def test_a_tag_that_names_two_types_is_named(tmp_path):
    (tmp_path / "src/base").mkdir(parents=True)
    (tmp_path / "src/base/a.h").write_text("struct lap_page {\n};\n")
    (tmp_path / "src/base/b.h").write_text("enum lap_page {\n};\n")
    result = run(sys.executable, ROOT / "scripts/check_imports.py", tmp_path, status=1)
    assert result.stderr == "src/base/b.h: lap_page already names a type in src/base/a.h\n"
