"""Each fuzz target takes its seeds, and a short seeded run of mutations, under the sanitizers."""

import re

import pytest

from fuzz.fuzzing import TARGETS, make_seeds
from support import SANITIZED_BUILD, run


@pytest.mark.parametrize("name", TARGETS)
def test_short_seeded_run_finds_nothing(name, tmp_path):
    fuzzer = SANITIZED_BUILD and SANITIZED_BUILD / f"tests/fuzz/fuzz_{name}"
    if not fuzzer or not fuzzer.parent.exists():
        pytest.skip("no build with libFuzzer: `make test` makes one")
    seeds = tmp_path / "seeds"
    make_seeds(name, seeds)
    limits = ["-runs=5000", "-max_total_time=5", "-timeout=30", "-rss_limit_mb=2048"]
    log = run(fuzzer, "-seed=1", *limits, seeds, cwd=tmp_path, env={"TMPDIR": tmp_path}).stderr
    assert re.search(r"seed corpus: files: [1-9]", log), log
