"""What released versions wrote must open, whole, for ever. Never change a vN folder: add one.

Each holds what a program left just before its last call: the dump of its snapshot, and its arena.
For v1 that is whole_api.c; for v2, second_api.c under --record all, --calls, --probe and --extra.
v2 also has the dump of long_history.c under --history, with a ring of 32K.
The expected events leave out what depends on the reading machine.
"""

import gzip
import json
from pathlib import Path

import pytest

from support import dumps, events, lastlap

VERSIONS = sorted(Path(__file__).parent.glob("v*"))
each_version = pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)


def expected(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def only_known(found, known):
    """Leaves out the keys that later releases add, and frames that this machine's symbols add."""
    if isinstance(found, dict) and isinstance(known, dict):
        return {key: only_known(found[key], known[key]) for key in known if key in found}
    if isinstance(found, list) and isinstance(known, list):
        found = [item for item in found if not (isinstance(item, dict) and item.get("inlined"))]
        return [only_known(*pair) for pair in zip(found, known)] + found[len(known) :]
    return found


@each_version
def test_a_released_dump_opens_whole(version):
    known = expected(version / "dump.jsonl")
    assert only_known(events(version / "dump"), known) == known
    assert "whole" in lastlap("report", version / "dump").stdout.splitlines()[0]


@each_version
def test_a_released_arena_is_recovered_whole(version, tmp_path):
    arena = tmp_path / "old.arena"
    arena.write_bytes(gzip.decompress((version / "arena.gz").read_bytes()))
    lastlap("recover", arena)
    known = expected(version / "arena.jsonl")
    found = only_known(events(*dumps()), known)
    # Counters become times by a line through readings, and the same boot offers one more.
    for event, truth in zip(found, known):
        assert abs(event.pop("time_ns") - truth.pop("time_ns")) < 1000
    assert found == known


@pytest.mark.parametrize("version", VERSIONS[1:], ids=lambda folder: folder.name)
def test_a_released_long_history_opens_whole(version):
    found = [event["fields"] for event in events("-e", "past", version / "history-dump")]
    pool = int(found[0]["buffer"]["address"], 16)
    assert len(found) == 3000 and found[0]["buffer"]["reason"] == "history"
    for n, fields in enumerate(found):
        word = "some" if n % 3 else "other"
        assert (fields["n"], fields["mixed"], fields["word"]) == (n, n * n % 1000 - 500, word)
        assert int(fields["buffer"]["address"], 16) == pool + n * n % 37 * 48
        assert fields["buffer"]["head"] == bytes([7, 3 * n % 256, n * n % 256]).hex()
