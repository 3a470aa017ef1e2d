"""What the tests share: where the build is, and how to run lastlap and the programs it records."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LASTLAP_BUILD", ROOT / "build/release")).resolve()
# `make test` also builds the reading side with ASan and UBSan.
SANITIZED_BUILD = (
    Path(os.environ["LASTLAP_SANITIZED_BUILD"]).resolve()
    if os.environ.get("LASTLAP_SANITIZED_BUILD")
    else None
)
PLAIN_TOOL = BUILD / "src/lastlap"
TOOL = (SANITIZED_BUILD or BUILD) / "src/lastlap"


def run(*command, status=0, env=None, timeout=120, text=True, **options):
    """Runs a command and checks its exit status, unless that is None. env adds to the present."""
    result = subprocess.run(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        capture_output=True,
        timeout=timeout,
        **({"encoding": "utf-8", "errors": "surrogateescape"} if text else {}),
        **options,
    )
    if status is not None:
        assert result.returncode == status, (command, result.stdout[-2000:], result.stderr[-4000:])
    return result


def lastlap(*arguments, **options):
    """Runs the tool, under the sanitizers where they are built."""
    return run(TOOL, *arguments, **options)


def events(*arguments, **options):
    """The objects that `lastlap print --json` writes."""
    output = lastlap("print", "--json", *arguments, text=False, **options).stdout
    return [json.loads(line) for line in output.splitlines()]


def dumps():
    """This test's published dumps, oldest first."""
    found = Path(os.environ["LASTLAP_DIR"]).glob("[!.]*/metadata")
    return [path.parent for path in sorted(found, key=lambda path: path.stat().st_mtime_ns)]


def built(path):
    """A program of the plain build, such as "tests/record/crasher"."""
    program = BUILD / path
    assert program.exists(), f"{program} is not built"
    return program


def need(*programs):
    """Skips the test unless the peers are installed."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")


def corpus(path):
    """A real trace from outside the project; skips the test where there is none."""
    found = Path(os.environ.get("LASTLAP_CORPUS", ROOT / "../shared/corpus")) / path
    if not found.exists():
        pytest.skip("no corpus of real traces: LASTLAP_CORPUS names its folder")
    return found.resolve()
