"""What the reader makes of lastlap's own dumps."""

import shutil

import pytest

from support import built, dumps, events, lastlap, run


@pytest.fixture
def recorded():
    printed = run(built("tests/ctf/every_field")).stdout
    return dumps()[0], printed


def named(dump, name):
    return events("--event", name, dump)


def text(dump, name, *options):
    lines = lastlap("print", "--event", name, *options, dump).stdout.splitlines()
    return [line.split(" ", 3)[3] for line in lines]


def test_numbers_and_names_come_back_as_they_were_given(recorded):
    dump, _ = recorded
    assert named(dump, "numbers")[0]["fields"] == {
        "u8": 255,
        "i16": -2,
        "u64": 2**64 - 1,
        "real": 0.1,
        "nan": "NaN",
        "yes": True,
        "pointer": "0xabc",
    }
    assert named(dump, "names")[0]["fields"] == {"struct": 1, "a.b c": 2, "_x41_": 3, "é": 4}


def test_what_was_cut_is_marked(recorded):
    (event,) = named(recorded[0], "long")
    assert event["cut"] == ["text", "bytes"]
    assert set(event["fields"]["text"]) == {"x"}
    assert event["fields"]["short"] == "45ff"
    assert text(recorded[0], "long")[0].endswith("78...>[cut] short=<2 bytes: 45ff>")


def test_references_say_what_is_known(recorded):
    found = named(recorded[0], "references")[0]["fields"]
    assert found["null"].pop("address") == "0x0"
    assert all(int(found[name].pop("address"), 16) for name in ("head", "text", "typed"))
    unverified = {"state": "unverified"}
    assert found == {
        "head": {
            "length": 6,
            "state": "changed",
            "bytes": b"Before".hex(),
            "head": b"before".hex(),
        },
        "text": {"length": 4, **unverified, "bytes": b"kept".hex(), "text": "kept"},
        "typed": {"length": 8, **unverified, "type": "struct point", "bytes": "0100000002000000"},
        "null": {"length": 4, "state": "unreadable", "reason": "null", "bytes": ""},
    }
    assert ", 6 bytes, changed: 4265666f7265, was 6265666f7265>" in text(recorded[0], "ref*")[0]


def test_extras_belong_to_their_event_alone(recorded):
    found = [(event["fields"], event["extra"]) for event in named(recorded[0], "appended")]
    assert found == [({"own": 1}, {"node": -1, "peer": "a"}), ({"own": 2}, {})]
    assert text(recorded[0], "appended") == ['appended own=1 + node=-1 peer="a"', "appended own=2"]


def test_spans_and_bursts_are_marked(recorded):
    marks = [
        (e.get("span"), e.get("burst"), e.get("context")) for e in named(recorded[0], "work,burst")
    ]
    assert marks == [("begin", None, None), (None, True, None), ("end", None, None)]


def test_backtraces_have_functions_and_lines(recorded):
    inner, outer = named(recorded[0], "stack")[0]["fields"]["frames"][:2]
    assert (inner["function"], outer["function"]) == ("record_stack", "main")
    assert inner["file"].endswith("every_field.c") and inner["line"] < outer["line"]
    assert f"[record_stack (every_field.c:{inner['line']}) < main" in text(recorded[0], "stack")[0]


def test_formats_give_what_printf_does(recorded):
    dump, printed = recorded
    assert [event["fields"]["message"] for event in named(dump, "format")] == printed.splitlines()


def test_text_shortens_stacks_unless_asked(recorded):
    assert max(map(len, text(recorded[0], "lastlap.stack"))) < 200
    assert max(map(len, text(recorded[0], "lastlap.stack", "--full"))) > 500


def test_a_newer_format_is_refused(recorded):
    description = recorded[0] / "metadata"
    description.write_text(description.read_text().replace("format = 1", "format = 2"))
    assert "has format 2" in lastlap("print", recorded[0], status=1).stderr


def test_other_files_in_a_dump_are_ignored(recorded):
    before = events(recorded[0])
    (recorded[0] / "out.pcapng").write_bytes(b"\n\r\r\n\0\1")
    assert events(recorded[0]) == before


def test_a_dump_reads_without_its_process_stream(recorded):
    (recorded[0] / "process").unlink()
    stack = events("--event", "stack", recorded[0], status=3)[0]
    assert stack["fields"]["frames"][0]["function"] is None


def test_dumps_of_one_boot_keep_their_order_when_the_wall_clock_steps(recorded, tmp_path):
    stepped = shutil.copytree(recorded[0], tmp_path / "stepped") / "metadata"
    stepped.write_text(stepped.read_text().replace("offset_s = 1", "offset_s = 2"))
    found = events(recorded[0], stepped)
    assert len({event["time"][:4] for event in found}) == 2
    assert [event["time_ns"] for event in found] == sorted(event["time_ns"] for event in found)
