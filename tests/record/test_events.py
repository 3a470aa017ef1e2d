"""What tracepoints record, and the settings that govern them."""

import json
from datetime import datetime

import pytest

from support import ROOT, dumps, run
from support.recording import Dump, counts_up

NUMBERS = {
    **{f"u{bits}": 2**bits - 1 for bits in (8, 16, 32, 64)},
    **{f"i{bits}": -(2 ** (bits - 1)) for bits in (8, 16, 32, 64)},
    "f64": -0.125,
}
ODD_NAME = 'odd "name"\\é\n}; */'


def test_every_kind_of_field_keeps_its_value(subject):
    dump = subject.dump("fields")
    assert dump.fields("none") == [{}] * 2
    assert dump.fields("numbers") == [{**NUMBERS, "yes": True, "no": False, "ptr": "0xabcdef"}] * 2
    text = {"plain": 'café "\\\n', "empty": "", "null": "(null)", "bytes": "0001ff", "nothing": ""}
    assert dump.fields("text") == [text] * 2
    odd = {"event": 1, "a-b c": 2, "_x41_": 3, "9": 4, "_hidden": 5, "size": 6}
    assert dump.fields(ODD_NAME) == [odd] * 2
    assert [event.get("span") for event in dump.named("span")] == ["begin", "end"] * 2
    assert dump.values("note", "i") == dump.values("burst", "i") == [0, 1]
    assert dump.cause["kind"] == "snapshot" and dump.cause["reason"] == "test"
    assert dump.losses == []


def test_babeltrace2_reads_the_same_values(native):
    pytest.importorskip("bt2", reason="python3-bt2 is not installed")
    dump = native.dump("fields")
    script = ROOT / "tests/record/read_with_bt2.py"
    theirs = json.loads(run("/usr/bin/python3", script, dump.path).stdout)
    assert theirs["numbers"] == {**NUMBERS, "yes": 1, "no": 0, "ptr": 0xABCDEF}
    assert theirs["text"]["plain"] == 'café "\\\n'
    assert theirs["text"]["bytes"] == {"length": 3, "size": 3, "bytes": [0, 1, 255]}
    assert list(theirs[ODD_NAME].values()) == [1, 2, 3, 4, 5, 6]


def test_repeated_names_and_odd_values_still_give_a_trace(native):
    dump = native.dump("duplicate_fields")
    assert dump.fields("twice") == [{"a": 1, "a_3": 2, "a_2": 3, "_2": 4}]
    assert "two fields named 'a'" in dump.result.stderr
    (special,) = dump.fields("special")
    assert [float(special["inf"]), special["nan"].lower()] == [float("-inf"), "nan"]
    assert special["bad"] == "\ufffd"


def test_what_is_too_long_is_cut_and_marked(subject):
    dump = subject.dump("long_values")
    whole = {"text": "x" * 4096, "bytes": "78" * 10240}
    assert [(e["fields"], e.get("cut")) for e in dump.named("whole")] == [(whole, None)] * 2
    assert [event["cut"] for event in dump.named("cut")] == [["text", "bytes"]] * 2
    for event in dump.named("crowded"):
        assert event["cut"] == ["a", "b", "d"]
        assert (event["fields"]["c"], event["fields"]["e"]) == ("short", 7)
        assert len(event["fields"]["a"]) > 2 * 4000


@pytest.mark.parametrize(
    "globs, on",
    [
        ("", {"net.rx", "net.idle", "db.write"}),
        ("net.*,-net.idle", {"net.rx"}),
        (" -net.* , ", {"db.write"}),
        ("-*,db.writ?", {"db.write"}),
    ],
)
def test_an_event_that_is_off_evaluates_nothing(native, globs, on):
    dump = native.dump("switches", env={"LASTLAP_EVENTS": globs})
    assert {event["name"] for event in dump.events} == on
    assert [event["fields"]["n"] for event in dump.events] == list(range(1, 2 * len(on) + 1))
    assert int(dump.result.stdout) == 2 * len(on)


def test_a_full_ring_keeps_the_newest_events_and_the_notes(subject):
    dump = subject.dump("flood", 5000, env={"LASTLAP_RING": "32K"})
    numbers = dump.values("tick", "i")
    assert counts_up(numbers) and numbers[-1] == 4999 and 1000 < len(numbers) < 2048
    assert dump.fields("config") == [{"path": "/etc/x"}] and dump.losses == []


def test_notes_outlast_a_hundred_million_events(native):
    dump = native.dump("hot", env={"LASTLAP_RING": "64K"})
    assert dump.events[0]["name"] == "config" and dump.values("tick", "i")[-1] == 10**8 - 1


def test_notes_beyond_their_room_become_ordinary_events(native):
    dump = native.dump("many_notes")
    assert dump.values("note", "i") == list(range(10000))
    ((what, count),) = dump.losses
    assert what == "notes" and 10000 - count > 4000


@pytest.mark.parametrize("pauses, clock", [("long", "auto"), ("short", "monotonic")])
def test_times_are_right_across_gaps_and_cpus(native, pauses, clock):
    """The long pause outlasts both the ring's and the dump's short timestamps."""
    dump = native.dump("times", pauses, env={"LASTLAP_CLOCK": clock})
    assert len(dump.events) == 6400
    for clocked, burst in zip(dump.events[::2], dump.events[1::2]):
        assert clocked["fields"]["before"] - 2000 < clocked["time_ns"]
        assert clocked["time_ns"] < burst["fields"]["after"] + 2000
        assert burst["time_ns"] == clocked["time_ns"] and burst["burst"]
    wall = datetime.fromisoformat(dump.all[-1]["time"][:19] + "+00:00").timestamp()
    assert abs(wall - dump.path.stat().st_mtime) < 30


def test_a_hundred_thousand_threads_take_bounded_memory(native):
    dump = native.dump("short_threads", 100000)
    assert int(dump.result.stdout) < 48 * 1024
    lives = {event["fields"]["number"]: event["tid"] for event in dump.named("life")}
    assert set(range(99900, 100000)) <= set(lives)
    assert len({lives[number] for number in range(99900, 100000)}) == 100


def test_a_signal_handler_may_trace_at_any_moment(native):
    dump = native.dump("interrupted", env={"LASTLAP_RING": "256K"})
    assert counts_up(dump.values("main", "i")) and dump.losses == []
    assert all(fields["twice"] == 2 * fields["i"] for fields in dump.fields("main"))
    assert dump.values("handler", "i")[-1] == int(dump.result.stdout) - 1


def test_recording_goes_on_after_a_handler_jumps_out_of_a_record(subject):
    dump = subject.dump("abandoned")
    assert dump.values("after", "round") == list(range(20))
    assert dump.named("torn") == [] and dump.losses == []
    assert len(list(dump.path.glob("ring-*"))) == 1


def test_a_late_span_is_dumped_at_once_and_not_too_often(native):
    result = native.run("slow")
    late, final = map(Dump, dumps())
    assert late.cause["kind"] == "slow" and late.cause["reason"] == "request"
    assert late.cause["duration_ns"] > late.cause["limit_ns"] == 300_000_000
    assert [(e["span"], e["fields"]) for e in late.named("request")[-2:]] == [
        ("begin", {"id": 40}),
        ("end", {}),
    ]
    assert final.losses == [("dumps", 1)] and str(late.path) in result.stderr


def test_the_configuration_holds_where_the_environment_is_silent(native, tmp_path, monkeypatch):
    monkeypatch.delenv("LASTLAP_DIR")
    native.run("config", "relative dumps", cwd=tmp_path)
    (path,) = (tmp_path / "relative dumps").iterdir()
    dump = Dump(path)
    assert dump.named("b") == [] and 1000 < len(dump.named("a")) < 3000


@pytest.mark.parametrize(
    "variables, place",
    [
        ({"STATE_DIRECTORY": "{}/a:/b", "XDG_STATE_HOME": "{}/c"}, "a/lastlap"),
        ({"XDG_STATE_HOME": "{}/c"}, "c/lastlap"),
        ({}, "home/.local/state/lastlap"),
    ],
)
def test_dumps_go_to_the_state_folder(native, tmp_path, monkeypatch, variables, place):
    for name in ("LASTLAP_DIR", "STATE_DIRECTORY", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    env = {name: value.format(tmp_path) for name, value in variables.items()}
    native.run("flood", 1, env={"HOME": tmp_path / "home", **env})
    assert len(list((tmp_path / place).glob("*/metadata"))) == 1


@pytest.mark.parametrize(
    "name, value",
    [
        ("LASTLAP_RING", "lots"),
        ("LASTLAP_RING", "1"),
        ("LASTLAP_RING", "99999999999999999999G"),
        ("LASTLAP_REF_BUDGET", "-1"),
        ("LASTLAP_QUOTA", "4 furlongs"),
        ("LASTLAP_SLOW", "request"),
        ("LASTLAP_CLOCK", "sundial"),
    ],
)
def test_a_bad_setting_is_named_and_the_default_holds(native, name, value):
    dump = native.dump("flood", 3000, env={name: value})
    assert name in dump.result.stderr and value in dump.result.stderr
    assert len(dump.named("tick")) == 3000
