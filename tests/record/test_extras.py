"""Extras, backtraces, rules, formats and records built at run time."""

import errno
import json
import os

import pytest

from support import BUILD, ROOT, built, dumps, lastlap, run
from support.recording import Dump, counts_up


def test_extras_belong_to_their_event(subject):
    dump = subject.dump("extras", env={"LASTLAP_EVENTS": "-off"})
    first, second, third = (event.get("extra") for event in dump.named("rx"))
    assert list(first) == ["node", "who", "data"] and not third
    assert (second["node"], second["who"], second["data"]["bytes"]) == (-1, "me", b"memory".hex())
    assert not dump.named("other")[0].get("extra")
    assert dump.named("note")[0]["extra"] == {"kept": 1}
    assert dump.losses == [("extras", 4)]


def test_an_event_takes_any_number_of_extras(native):
    dump = native.dump("extras")
    line = lastlap("print", "--json", "--event", "many", dump.path).stdout
    extra = dict(json.loads(line, object_pairs_hook=list))["extra"]
    assert [value for _, value in extra] == list(range(5000))
    assert len(dump.named("many")[0]["extra"]) == 5000


@pytest.mark.parametrize("count", [3000, 3600, 4200, 4800])
def test_an_overwritten_event_takes_its_extras_with_it(native, count):
    dump = native.dump("extras_wrap", count, env={"LASTLAP_RING": "32K"})
    assert counts_up(dump.values("rx", "i")) and dump.losses == []
    for event in dump.named("rx"):
        assert event["extra"] == {"a": event["fields"]["i"], "b": event["fields"]["i"]}


def owners(dump):
    """The numbers of the events that have an extra, which must be their own."""
    extended = [event for event in dump.named("rx") if event.get("extra")]
    assert all(event["extra"] == {"of": event["fields"]["number"]} for event in extended)
    return [event["fields"]["number"] for event in extended]


@pytest.mark.parametrize("stack", ["same", "altstack"])
def test_a_handler_that_records_the_same_event_gets_no_extra_of_ours(subject, stack):
    dump = subject.dump("extras_between", stack)
    assert [n for n in owners(dump) if n < 2**31] == [0, 2, 4, 6, 8, 10]
    assert [n - 2**31 for n in owners(dump) if n >= 2**31] == [1, 3, 5]
    assert dump.losses == [("extras", 6)]


def test_no_extra_strays_in_a_storm_of_signals(native):
    dump = native.dump("extras_storm", env={"LASTLAP_RING": "256K"})
    assert len(owners(dump)) > len(dump.named("rx")) / 2
    assert dict(dump.losses)["extras"] > 0


def test_backtraces_are_whole_to_their_limit_and_name_inlined_frames(subject):
    dump = subject.dump("backtraces")
    assert dump.values("deep", "after") == [9] * 22
    for event in dump.named("deep"):
        names = [frame["function"] for frame in event["fields"]["stack"]]
        depth = event["fields"]["depth"]
        assert names[0] == "inlined_leaf" and event["fields"]["stack"][0]["file"].endswith(
            "extras.c"
        )
        assert names.count("descend") == min(depth + 1, 512)
        assert ("main" in names, event.get("cut")) == (
            (False, ["stack"]) if depth > 512 else (True, None)
        )


def test_a_backtrace_takes_only_the_room_that_it_needs(native):
    dump = native.dump("shallow_backtraces", env={"LASTLAP_RING": "64K"})
    frames = len({frame["address"] for frame in dump.values("deep", "stack")[0]})
    assert len(dump.events) >= 3 * 16000 // (15 + 8 * frames)


def test_rules_append_and_refer_without_recompiling(subject):
    rules = {
        "LASTLAP_EXTRA": " net.* : Backtrace , NUMA_NODE,cpu, ;; db.write:errno;",
        "LASTLAP_REFS": "net.rx: mbuf = 8 ,; db.write:buf=len;",
    }
    dump = subject.dump("rules", env=rules)
    assert dump.result.stderr == "" and dump.losses == []
    assert [e["extra"] for e in dump.named("db.write")] == [
        {"errno": errno.ENOENT + i} for i in (0, 1)
    ]
    assert [ref["bytes"] for ref in dump.values("db.write", "buf")] == [b"0123".hex(), ""]
    for event in dump.named("net.rx"):
        assert event["extra"]["backtrace"][0]["function"] == "scenario_rules"
        assert event["extra"]["cpu"] in os.sched_getaffinity(0) and event["extra"]["numa_node"] >= 0
        assert event["fields"]["mbuf"]["bytes"] == b"01234567".hex()
        assert event["fields"]["other"] == event["fields"]["mbuf"]["address"]
    assert not any(event.get("extra") for event in dump.named("idle"))


@pytest.mark.parametrize(
    "name, bad",
    [
        ("LASTLAP_EXTRA", "net.rx:colour"),
        ("LASTLAP_EXTRA", "backtrace"),
        ("LASTLAP_REFS", "net.rx:mbuf"),
        ("LASTLAP_REFS", "net.rx:mbuf=12x"),
        ("LASTLAP_REFS", "net.rx:mbuf=1,db.write:buf=2"),
    ],
)
def test_a_bad_rule_is_named_and_the_others_hold(native, name, bad):
    rules = {"LASTLAP_EXTRA": "idle:errno", "LASTLAP_REFS": "net.rx:other=1"}
    dump = native.dump("rules", env={**rules, name: f"{bad};{rules[name]}"})
    assert f"{name}: rule '{bad}'" in dump.result.stderr
    assert dump.named("idle")[0]["extra"] and dump.values("net.rx", "other")[0]["bytes"] == "30"


def test_a_rule_that_fits_no_field_is_shown_in_the_dump(native):
    dump = native.dump("rules", env={"LASTLAP_REFS": "db.write:buffer=len"})
    assert "'buffer'" in dump.values("lastlap.lost", "reason")[0]


def test_formats_give_what_printf_gives(subject):
    dump = subject.dump("formats")
    assert dump.values("text", "message") == dump.result.stdout.splitlines()
    assert dump.fields("text")[0] == {"message": "took -12 ms on db1", "ms": -12, "host": "db1"}


def test_records_are_built_at_run_time(subject):
    dump = subject.dump("built_records")
    (event,) = dump.events
    fields = event["fields"]
    assert event["name"] == "db:query" and event["extra"] == {"port": 80}
    assert list(fields.values())[:6] == [7, -2, 0.5, True, "first", "6669"]
    assert fields["stack"][0]["function"] == "scenario_built_records"
    assert (fields["row"]["state"], fields["name"]["bytes"]) == ("intact", "61626364")
    assert "'event x: u65 id'" in dump.result.stderr


def test_python_appends_to_an_event_of_a_c_library():
    library = built("examples/python/libstore.so")
    run(
        "/usr/bin/python3",
        ROOT / "examples/python/annotate.py",
        library,
        env={"LD_LIBRARY_PATH": BUILD / "src/record"},
    )
    puts = Dump(dumps()[0]).named("store.put")
    assert [(e["fields"]["key"], e["extra"]["user"]) for e in puts] == [
        ("colour", "alice"),
        ("shape", "bob"),
        ("size", "alice"),
    ]
    assert all(event["extra"]["caller"].startswith("annotate.py:") for event in puts)
