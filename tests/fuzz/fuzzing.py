"""Makes a fuzz target's seeds, for the replay test and, as a program, for scripts/fuzz."""

import os
import runpy
import sys
import tempfile
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
TARGETS = sorted(source.stem for source in FOLDER.glob("*.c"))


def make_seeds(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    runpy.run_path(str(FOLDER / f"seeds_{name}.py"))["make"](folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as private:
        os.environ["LASTLAP_DIR"] = os.path.join(private, "dumps")
        os.environ["LASTLAP_ARENA_DIR"] = os.path.join(private, "arenas")
        make_seeds(sys.argv[1], Path(sys.argv[2]).resolve())
