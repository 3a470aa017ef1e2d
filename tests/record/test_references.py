"""References never lie."""

import os
import signal

import pytest

from support import dumps, lastlap
from support.recording import Dump


def references(dump):
    """Each event's reference by the event's name, which starts with the state that it must have."""
    found = {event["name"]: event["fields"]["r"] for event in dump.events if event["fields"]}
    found.pop("fresh", None)
    assert {name: ref["state"] for name, ref in found.items()} == {
        name: name.split(".")[0] for name in found
    }
    return found


def content(reference, part="bytes"):
    return bytes.fromhex(reference.get(part) or "")


def check_states(dump):
    found = references(dump)
    assert len(found) == 22
    assert {name: content(ref) for name, ref in found.items() if content(ref)} == {
        "unverified": b"a" * 100,
        "intact.checked": b"b" * 100,
        "intact.short": b"c" * 64,
        "intact.long_head": b"c" * 100,
        "head_intact": b"d" * 64 + b"!" + b"d" * 35,
        "changed.head": b"e" * 63 + b"!" + b"e" * 36,
        "changed.checked": b"f" * 99 + b"!",
        "intact.though_reused": b"g" * 100,
        "unverified.just_before": b"g" * 99,
        "unverified.fresh": b"g" * 10,
        "unreadable.prefix": b"p" * 6,
        "unreadable.string": b"ppp",
        "unverified.string": b"hello",
        "unverified.long_string": b"t" * 999,
        "omitted.endless_string": b"t" * 4097,
    }
    for name, byte in (("changed.head", b"e"), ("recycled", b"g"), ("unreadable.protected", b"p")):
        assert content(found[name], "head") == byte * 64
    assert found["unreadable.null"]["reason"] == "null"


def test_each_state_says_what_is_known(native):
    check_states(native.crash("states"))


@pytest.mark.parametrize("filter_", ["", "no_memfd"])
def test_a_sandbox_that_kills_for_ptrace_still_gives_references(native, filter_):
    check_states(native.crash("sandboxed", filter_))


def test_shared_huge_and_hidden_memory_is_captured(native, tmp_path):
    found = references(native.crash("mappings", tmp_path / "file"))
    assert len(found) == 5 and content(found["unreadable.truncated"]) == b"ffff"
    assert found["omitted.sparse"]["length"] == 8 << 40


def test_reuse_on_another_thread_counts_only_if_provably_later(subject):
    assert len(references(subject.dump("reuse_across_threads"))) == 4


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_recycling_agrees_with_the_plain_rule(subject, seed):
    recorded = subject.dump("random_reuse", seed).fields("r")
    spans = [(int(f["r"]["address"], 16), f["r"]["length"], f["fresh"]) for f in recorded]
    expected = [
        any(fresh and max(a, b) < min(a + size, b + other) for b, other, fresh in spans[i + 1:])
        for i, (a, size, _) in enumerate(spans)
    ]
    assert [fields["r"]["state"] == "recycled" for fields in recorded] == expected
    assert 100 < sum(expected) < 900


def sizes(dump, name):
    return [len(content(reference)) for reference in dump.values(name, "r")]


def test_the_budget_goes_to_the_crashing_thread_and_then_to_the_newest(subject):
    dump = subject.crash("budget", env={"LASTLAP_REF_BUDGET": "12500"})
    assert sizes(dump, "crashing") == [1000] * 10
    assert sizes(dump, "other") == [0] * 7 + [500, 1000, 1000]
    states = [(ref["state"], ref.get("reason")) for ref in dump.values("other", "r")]
    assert states == [("omitted", "budget")] * 8 + [("unverified", None)] * 2


def test_one_bad_length_does_not_eat_the_budget(native):
    dump = native.crash("budget", "bad_length", env={"LASTLAP_REF_BUDGET": "32K"})
    assert sizes(dump, "crashing") == sizes(dump, "other") == [1000] * 10
    assert sizes(dump, "bad") == [2048]


def test_a_large_reference_that_fits_is_whole(native):
    native.run("budget", "large", status=-signal.SIGSEGV)
    (line,) = lastlap("print", "--json", "--event", "large", dumps()[0]).stdout.splitlines()
    assert '"state":"unverified"' in line and len(line) > 2 * (6 << 20)


PASSWORD = "correct horse battery staple"
KEY = b"KL" * 8


def test_secrets_and_the_environment_are_in_no_dump(native):
    dump = native.crash("secrets", "an argument", env={"PASSWORD": PASSWORD})
    found = references(dump)
    assert {ref["reason"] for name, ref in found.items() if "omitted" in name} == {"secret"}
    assert content(found["unverified.argument"]) == b"an argument"
    assert not dump.holds(KEY) and not dump.holds(b"bbbK")
    assert not dump.holds(PASSWORD.encode()) and not dump.holds(os.environ["PATH"].encode())
    assert len(dump.named("lastlap.stack")) == 2


def test_secrets_are_not_recovered_either(native):
    native.run("secrets", "kill", env={"PASSWORD": PASSWORD}, status=-signal.SIGKILL)
    lastlap("recover")
    dump = Dump(dumps()[0])
    assert dump.values("omitted.overlaps", "r")[0]["reason"] == "secret"
    assert not dump.holds(b"bbbK")


@pytest.mark.parametrize("allowed", ["", "always"])
def test_an_undumpable_process_gives_memory_only_if_told_to(native, allowed):
    dump = native.crash("undumpable", allowed)
    assert dump.holds(KEY) == bool(dump.named("lastlap.stack")) == bool(allowed)
    assert dump.values("r", "r")[0].get("reason") == (None if allowed else "undumpable")
