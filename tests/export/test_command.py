"""What all formats share: usage, and where the output goes."""

import os

import pytest

from export.subjects import export, record
from support import lastlap


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["-o", "x"], "needs --to"),
        (["--to", "pdf", "-o", "x"], "'pdf' is not pcapng, perfetto"),
        (["--to", "core"], "needs -o FILE"),
        (["--to", "ndjson", "-o", "-"], "writes a folder"),
        (["--to", "core", "-o", "x", "other"], "takes one PATH"),
    ],
)
def test_wrong_usage_is_explained(arguments, message):
    assert message in lastlap("export", *arguments, "dump", status=2).stderr


@pytest.mark.parametrize("form", ["pcapng", "perfetto", "core"])
def test_a_file_is_private_and_equal_to_standard_output(tmp_path, form):
    dump = record("frames")
    file = export(form, tmp_path / "out", dump)
    assert file.stat().st_mode & 0o777 == 0o600
    assert lastlap("export", "--to", form, "-o", "-", dump, text=False).stdout == file.read_bytes()


@pytest.mark.parametrize("form", ["pcapng", "perfetto", "core", "ndjson", "lldb", "perf"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, form):
    (tmp_path / "old").write_text("kept")
    (tmp_path / "input").write_text("not a trace")
    for output in ("old", "new"):
        result = lastlap("export", "--to", form, "-o", output, "input", status=1, cwd=tmp_path)
        assert "input" in result.stderr
    assert sorted(os.listdir(tmp_path)) == ["input", "old"]
    assert (tmp_path / "old").read_text() == "kept"


def test_a_full_disk_is_a_failure():
    result = lastlap("export", "--to", "perfetto", "-o", "/dev/full", record("crash"), status=1)
    assert "/dev/full: cannot write: No space left" in result.stderr


def test_nothing_is_written_into_the_dump():
    dump = record("frames")
    for command in (["export", "--to", "pcapng", "-o", "out.pcapng"], ["pack"]):
        assert "would spoil the input" in lastlap(*command, ".", cwd=dump, status=2).stderr


def test_a_link_is_replaced_and_not_followed(tmp_path):
    (tmp_path / "target").write_text("kept")
    (tmp_path / "link").symlink_to("target")
    assert not export("core", tmp_path / "link", record("crash")).is_symlink()
    assert (tmp_path / "target").read_text() == "kept"
