"""`export --to ndjson`: the folders, and the one schema."""

import json

import pytest

from export.subjects import cut_a_ring, export, pack, record, record_copy, schedule
from support import ROOT, events, lastlap, need, run

COLUMNS = {
    **dict.fromkeys(["schema", "signal", "cause_tid", "time_ns", "age_ns"], int),
    **dict.fromkeys(["pid", "tid", "cpu"], int),
    "annotations": str,
    **dict.fromkeys(["dump", "path", "host", "cause", "signature", "time", "name", "kind"], str),
    **dict.fromkeys(["comm", "fields", "extra", "context"], str),
}


@pytest.fixture(autouse=True)
def zstd():
    need("zstd")


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def rows(folder):
    output = run("zstd", "-dc", *files(folder), text=False).stdout
    found = [json.loads(line.decode()) for line in output.splitlines()]
    for row in found:
        assert row.keys() == COLUMNS.keys()
        assert all(value is None or type(value) is COLUMNS[key] for key, value in row.items())
    return found


def test_a_dump_is_one_private_file_with_a_row_for_each_event(tmp_path):
    dump = record("crash")
    found = rows(export("ndjson", tmp_path / "fleet", dump))
    printed = events(dump)
    (cause,) = [event for event in printed if event["name"] == "lastlap.cause"]
    (file,) = files(tmp_path / "fleet")

    assert file.relative_to(tmp_path / "fleet").parts == (
        f"date={cause['time'][:10]}",
        "program=subject",
        f"{found[0]['dump']}.ndjson.zst",
    )
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    for row, event in zip(found, printed, strict=True):
        for key in ("time", "time_ns", "name", "pid", "tid", "comm", "cpu"):
            assert row[key] == event[key]
        assert json.loads(row["fields"]) == event["fields"]
        assert json.loads(row["extra"]) == event.get("extra", {})
        assert row["age_ns"] == cause["time_ns"] - event["time_ns"]
        assert (row["cause"], row["signal"], row["cause_tid"]) == ("signal", 11, cause["tid"])
    assert found[0]["signature"] in lastlap("triage", dump).stdout


def test_exporting_a_dump_again_or_as_a_pack_adds_nothing(tmp_path):
    dump = record("crash")
    export("ndjson", tmp_path / "fleet", dump)
    export("ndjson", tmp_path / "fleet", pack(dump, tmp_path / "dump.tar.zst"), dump)
    assert len(files(tmp_path / "fleet")) == 1


def test_one_bad_dump_does_not_stop_the_rest_and_damage_is_a_row(tmp_path):
    record("hostile")
    cut_a_ring(record("frames"))
    bad = record("crash")
    (bad / "metadata").write_text("nonsense")
    result = lastlap("export", "--to", "ndjson", "-o", tmp_path / "fleet", bad.parent, status=3)

    assert bad.name in result.stderr
    assert len(files(tmp_path / "fleet")) == 2
    losses = [json.loads(r["fields"]) for r in rows(tmp_path / "fleet") if r["kind"] == "loss"]
    assert "extras" in [loss["what"] for loss in losses]
    assert any(loss["reason"].startswith("damage: ") for loss in losses)


def test_a_programs_name_is_escaped_in_its_folder(tmp_path):
    dump = record_copy(tmp_path / "a=b %é", "frames")
    (file,) = files(export("ndjson", tmp_path / "fleet", dump))
    assert file.parent.name == "program=a%3Db%20%25%C3%A9"


def test_other_tracers_events_have_the_same_schema(tmp_path):
    found = rows(export("ndjson", tmp_path / "fleet", schedule(tmp_path / "trace.dat")))
    assert [row["kind"] for row in found] == ["point"] * 7 + ["loss", "point"]
    assert json.loads(found[1]["context"])["prev"]["state"] == "runnable"


@pytest.mark.parametrize("script", ["duckdb.sql", "spark.py"])
def test_the_queries_declare_every_column(script):
    words = (ROOT / "examples/fleet" / script).read_text().replace(":", " ").split()
    assert set(COLUMNS) <= {word.strip("\"'{") for word in words}
