"""Each fuzz target takes its seeds, and a short seeded run of mutations, under the sanitizers."""

import re

import pytest

from fuzz.fuzzing import TARGETS, make_seeds
from support import SANITIZED_BUILD, run

# The deepest file that each is for. A target that stops short of it finds nothing either.
REACHES = {
    "arena": "dump/references.c",
    "binary": "symbols/types.c",
    "bundle": "hw/pt/flow.c",
    "core": "symbols/core.c",
    "ctf2": "ctf/decode.c",
    "ctf_stream": "ctf/decode.c",
    "gdb_remote": "remote/trace.c",
    "history": "dump/events.c",
    "pack": "pack/fields.c",
    "patcher": "probe/patch/generate.c",
    "perf_data": "hw/coresight/flow.c",
    "probes": "probe/compile/expressions.c",
    "report": "analysis/typed.c",
    "rules": "arena/rules.c",
    "trace_dat": "kernel/model.c",
    "tsdl": "ctf/decode.c",
}


@pytest.mark.parametrize("name", TARGETS)
def test_short_seeded_run_finds_nothing(name, tmp_path):
    fuzzer = SANITIZED_BUILD and SANITIZED_BUILD / f"tests/fuzz/fuzz_{name}"
    if not fuzzer or not fuzzer.parent.exists():
        pytest.skip("no build with libFuzzer: `make test` makes one")
    seeds = tmp_path / "seeds"
    make_seeds(name, seeds)
    limits = ["-runs=5000", "-max_total_time=5", "-timeout=30", "-rss_limit_mb=2048"]
    flags = ["-seed=1", "-print_coverage=1", *limits]
    log = run(fuzzer, *flags, seeds, cwd=tmp_path, env={"TMPDIR": tmp_path}).stderr
    assert re.search(r"seed corpus: files: [1-9]", log), log
    assert re.search(rf"^COVERED_FUNC: .*/src/{REACHES[name]}:", log, re.MULTILINE)
