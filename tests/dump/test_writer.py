"""The dump writer: the order of worth, its memory, durability, and the check of references."""

import os
import re
import signal
from pathlib import Path

import pytest

from support import built, dumps, events, lastlap, need, run
from support.recording import Subject, arenas, counts_up

MIB = 1 << 20
NO_SYNC = {"LASTLAP_SYNC": 0}


@pytest.fixture
def subject():
    return Subject([built("tests/dump/subject")])


def fields(dump, name, *options):
    return [event["fields"] for event in events("-e", name, *options, dump)]


def count(dump, name):
    return int(lastlap("print", "--count", "-e", name, dump).stdout)


def extra_memory_is_bounded(subject, how, buffers, ring_mib):
    env = {"LASTLAP_RING": f"{ring_mib}M", "LASTLAP_QUOTA": "8G", **NO_SYNC}
    result = subject.run(how, ring_mib * MIB // 24, buffers, env=env)
    assert int(result.stdout) * 1024 <= 64 * MIB + ring_mib * MIB // 10
    with (dumps()[0] / "ring-0").open("rb") as ring:
        ring.seek(-100, os.SEEK_END)
        assert b"the packet that kills" in ring.read()


@pytest.mark.parametrize("how, buffers", [("crash", 1000), ("snapshot", 1 << 24)])
def test_a_large_ring_takes_little_more_memory(subject, how, buffers):
    extra_memory_is_bounded(subject, how, buffers, 48)


@pytest.mark.long
def test_the_largest_ring_dumps(subject):
    extra_memory_is_bounded(subject, "crash", 65536, 1024)


def test_recycling_is_exact_for_more_references_than_are_listed_at_once(subject):
    subject.run("overlaps", env={"LASTLAP_RING": "16M", **NO_SYNC})
    assert count(*dumps(), "use") == 720000
    kept, wrong = map(int, subject.run("check_overlaps", *dumps()).stdout.split())
    assert kept > 1000 and wrong == 0


def test_at_any_deadline_the_newest_events_are_there_and_the_rest_is_a_loss(subject, tmp_path):
    total = 200000
    subject.run("ticks", total, status=-signal.SIGKILL, env={"LASTLAP_RING": "4M"})

    def hurry(reads):
        path, made = run(
            built("tests/dump/hurried"), *arenas(), tmp_path / "d", reads
        ).stdout.split()
        return Path(path), int(made)

    whole, reads = hurry(1 << 40)
    assert count(whole, "tick") == total and not fields(whole, "lastlap.lost")
    kept = []
    for dump, _ in map(hurry, [0, reads // 2, reads - 8]):
        lines = lastlap("print", "-e", "tick", dump).stdout.splitlines()
        ticks = [int(line.rpartition("=")[2]) for line in lines]
        (loss,) = fields(dump, "lastlap.lost")
        assert counts_up(ticks) and ticks[-1] == total - 1
        assert loss["count"] and loss["reason"].endswith("ring-0: the dump ran out of time")
        kept.append(len(ticks))
    assert kept[0] < kept[-1] < total


@pytest.mark.parametrize("limit", [40000, 150000, 900000])
def test_whatever_room_there_is_goes_to_the_newest_events(limit):
    need("prlimit")
    # The arena is a file too, so the limit has it fall back to private memory.
    subject = Subject(["prlimit", f"--fsize={limit}", built("tests/dump/subject")])
    dump = subject.dump("crash", 100000, 100000, status=1)
    numbers = dump.values("rx", "i")
    assert counts_up(numbers) and numbers[-1] == 99999
    assert dump.values("last", "frame")[0]["state"] == "intact"
    assert (dump.path / "ring-0").stat().st_size > limit // 4
    assert "packets" in [what for what, _ in dump.losses]
    assert sorted(os.listdir(dump.path)) == ["metadata", "process", "ring-0"]


@pytest.mark.parametrize("name", ["ring-0", "process"])
@pytest.mark.parametrize(
    "harm", [Path.unlink, lambda path: path.write_bytes(b"")], ids=["gone", "empty"]
)
def test_a_missing_stream_is_damage(subject, name, harm):
    dump = subject.dump("sealed_blocks").path
    harm(dump / name)
    assert re.search(rf"{name}: .*missing", lastlap("print", dump, status=3).stderr)
    assert "No events were lost" not in lastlap("report", "--full", dump, status=3).stdout


def test_blocks_that_end_in_their_own_crc_are_told_apart(subject):
    states = [data["state"] for data in subject.dump("sealed_blocks").values("block", "data")]
    assert states == ["recycled", "recycled", "intact"]


def syncs(subject, tmp_path, env):
    """The names that are synced, and the marks "rename" and "announce", in order."""
    need("strace")
    log = tmp_path / "calls"
    calls = "trace=fsync,fdatasync,rename,renameat,renameat2,write,writev"
    if run("strace", "-o", log, "true", status=None).returncode:
        pytest.skip("strace cannot trace here")
    run("strace", "-y", "-e", calls, "-o", log, *subject.command, "crash", 10, 10, env=env)
    marks = r"sync\(\d+<.*/(\.lastlap-partial|[^/>]+>)|(rename).*partial|(lastlap: )"
    found = re.findall(marks, log.read_text())
    return [name.rstrip(">") or renamed or "announce" for name, renamed, _ in found]


def test_a_dump_is_on_the_disk_before_it_is_published_and_announced(subject, tmp_path):
    order = syncs(subject, tmp_path, {})
    assert sorted(order[:3]) == ["metadata", "process", "ring-0"]
    assert order[3:] == [".lastlap-partial", "rename", "dumps", "announce"]


def test_syncing_can_be_turned_off(subject, tmp_path):
    assert syncs(subject, tmp_path, NO_SYNC) == ["rename", "announce"]


def test_the_quota_counts_disk_blocks(subject, tmp_path):
    env = {"LASTLAP_QUOTA": "400K", **NO_SYNC}
    run("sh", "-c", 'for i in $(seq 60); do "$0" sealed_blocks; done', *subject.command, env=env)
    folder = tmp_path / "dumps"
    assert 2 < len(dumps()) < 60
    assert sum(path.stat().st_blocks * 512 for path in [folder, *folder.rglob("*")]) <= 400 << 10


def test_a_folder_that_cannot_be_made_names_the_first_cause(tmp_path):
    need("unshare")
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("mount namespaces are not allowed here")
    (tmp_path / "root").mkdir()
    script = 'mount -t tmpfs -o ro none "$1" && LASTLAP_DIR=$1/home/dumps exec "$0"'
    command = ["sh", "-c", script, built("tests/history/ticker"), tmp_path / "root"]
    assert "Read-only file system" in run("unshare", "-rm", *command, input="snapshot\n").stderr
