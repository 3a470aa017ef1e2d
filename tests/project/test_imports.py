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
    ],
)
def test_a_forbidden_include_is_named(tmp_path, file, include, status):
    for name in ("src/base/cursor.h", "src/base/vec.h", "src/ctf/ctf.h", file):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / file).write_text(f"\n#include {include}\n")
    result = run(sys.executable, ROOT / "scripts/check_imports.py", tmp_path, status=status)
    assert result.stderr.startswith(f"{file}:2: ") == bool(status)
