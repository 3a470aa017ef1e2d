"""`pack --scrub`: no memory contents, and everything else."""

import random

import pytest

from export.subjects import cut_a_ring, pack, record
from support import events, lastlap, need, run
from support.reports import functions, report

MARK = b"secret--"


@pytest.fixture(autouse=True)
def zstd():
    need("zstd")


def unpacked(packed):
    return run("zstd", "-dc", packed, text=False).stdout


def named(found, name):
    return [event["fields"] for event in found if event["name"] == name]


def test_no_memory_is_left_anywhere(tmp_path):
    dump = record("secrets")
    for name in ("kernel/trace.dat", "hw/perf.data", "ring-0.orig"):
        (dump / name).parent.mkdir(exist_ok=True)
        (dump / name).write_bytes(MARK * 4)
    result = lastlap("pack", "--scrub", dump, cwd=tmp_path)
    packed = tmp_path / f"{dump.name}-scrubbed.tar.zst"

    for name in ("process", "notes", "ring-0"):
        assert MARK in (dump / name).read_bytes()
    assert b"secret-" not in unpacked(packed)
    assert result.stderr.count("left out, since it may hold memory contents") == 3
    assert [(loss["what"], loss["reason"]) for loss in named(events(packed), "lastlap.lost")] == [
        (what, "scrubbed")
        for what in ("memory contents", "kernel events", "hardware trace", "unknown files")
    ]


def test_events_keep_all_but_their_memory(tmp_path):
    dump = record("secrets")
    before, after = events(dump), events(pack(dump, tmp_path / "pack", "--scrub"))
    added = ("lastlap.frames", "lastlap.lost")
    before = [e for e in before if e["name"] not in ("lastlap.region", "lastlap.tls")]
    references = 0

    for old, new in zip(before, [e for e in after if e["name"] not in added], strict=True):
        for group in ("fields", "extra"):
            values = new.pop(group, {})
            for name, was in old.pop(group, {}).items():
                now = values[name]
                if isinstance(was, dict) and "state" in was:
                    references += 1
                    assert (now["state"], now["reason"]) == ("omitted", "scrubbed")
                    assert (now["address"], now["length"]) == (was["address"], was["length"])
                    assert not now.get("bytes") and not now.get("head")
                elif name not in ("key", "more", "memory") and old["name"] != "lastlap.registers":
                    assert now == was
                else:
                    assert old["name"] == "lastlap.registers" or (now == "" and name in new["cut"])
        assert new | {"cut": None} == old | {"cut": None}
    assert references == 5


def test_only_the_program_counter_and_stack_pointer_remain(tmp_path):
    packed = pack(record("secrets"), tmp_path / "pack", "--scrub")
    (registers,) = named(events(packed), "lastlap.registers")
    remaining = {name for name, value in registers.items() if int(value, 16)}
    assert remaining in ({"known", "rip", "rsp"}, {"known", "pc", "sp"})
    assert int(registers["known"], 16).bit_count() == 2


def test_babeltrace2_opens_it(tmp_path):
    need("babeltrace2")
    dump = record("crash")
    packed = pack(dump, tmp_path / "pack", "--scrub")
    run("tar", "xf", packed, cwd=tmp_path)
    result = run("babeltrace2", tmp_path / dump.name)

    assert result.stderr == ""
    assert len(result.stdout.splitlines()) == len(events(packed))
    assert result.stdout.count('"scrubbed" : container = 3') == 2


def test_the_backtrace_and_the_signature_survive(tmp_path):
    dump = record("crash")
    packed = pack(dump, tmp_path / "pack", "--scrub")
    before, after = report(dump), report(packed)

    assert list(map(functions, after["threads"])) == list(map(functions, before["threads"]))
    assert functions(after["threads"][0])[:4] == ["ledger_post", "settle", "crash", "main"]
    assert after["signature"] == before["signature"]


def test_a_pack_can_be_scrubbed_and_scrubbing_twice_changes_nothing(tmp_path):
    dump = record("secrets")
    once = pack(pack(dump, tmp_path / "plain"), tmp_path / "once", "--scrub")
    assert events(once) == events(pack(dump, tmp_path / "direct", "--scrub"))
    assert events(pack(once, tmp_path / "twice", "--scrub")) == events(once)


def test_a_cut_ring_keeps_its_whole_events_and_the_loss_is_recorded(tmp_path):
    dump = record("secrets")
    cut_a_ring(dump)
    found = events(pack(dump, tmp_path / "pack", "--scrub", status=3))
    assert named(found, "request") and not named(found, "progress")
    assert ("packets", 1) in [(it["what"], it["count"]) for it in named(found, "lastlap.lost")]


def test_a_field_of_an_unknown_type_is_not_passed_on(tmp_path):
    dump = record("secrets")
    rewrite_metadata(dump, "lastlap_reference", "newer_reference")
    assert MARK not in unpacked(pack(dump, tmp_path / "pack", "--scrub", status=3))


def rewrite_metadata(dump, old, new):
    metadata = dump / "metadata"
    assert old in metadata.read_text()
    metadata.write_text(metadata.read_text().replace(old, new))


def test_a_known_structure_with_a_new_member_is_not_passed_on(tmp_path):
    dump = record("secrets")
    # A member of no size, so that the streams still match their metadata.
    rewrite_metadata(dump, "x8 _bytes[size]; };", "x8 _bytes[size]; struct { } _later; };")
    assert named(events(dump), "request")
    assert not named(events(pack(dump, tmp_path / "pack", "--scrub", status=3)), "request")


def test_an_own_field_that_is_not_known_to_be_public_is_blanked(tmp_path):
    dump = record("secrets")
    rewrite_metadata(dump, "string _hostname;", "string _later;")
    (before,) = named(events(dump), "lastlap.process")
    (after,) = named(events(pack(dump, tmp_path / "pack", "--scrub")), "lastlap.process")
    assert before["later"] and after == before | {"later": ""}


def test_a_damaged_byte_lets_no_memory_through(tmp_path):
    dump = record("secrets")
    ring = (dump / "ring-0").read_bytes()
    (dump / "process").unlink()  # Unwinding it each time would be most of the work.
    generator = random.Random(1)
    for _ in range(60):
        damaged = bytearray(ring)
        damaged[generator.randrange(len(ring))] ^= 1 << generator.randrange(8)
        (dump / "ring-0").write_bytes(damaged)
        assert MARK not in unpacked(pack(dump, tmp_path / "pack", "--scrub", status=None))
