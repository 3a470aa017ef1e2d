"""Finding traces in what people give, and the library's public face."""

import os
import shutil
import tarfile

import pytest

from support import BUILD, ROOT, built, dumps, events, lastlap, run
from support.ctf import metadata, ticks, write_trace


def numbers(*paths, **options):
    return [event["fields"]["n"] for event in events(*paths, **options)]


def make(folder, **streams):
    made = {name: ticks(times) for name, times in streams.items()}
    return write_trace(folder, metadata("offset_s = 1;"), **made)


def test_a_trace_may_be_given_by_its_folder_metadata_parent_or_stream(tmp_path):
    trace = make(tmp_path / "mes données" / "été 1", a=[1, 3], b=[2])
    for path in (trace, f"{trace}/", trace / "metadata", trace.parent, tmp_path):
        assert numbers(path) == [1, 2, 3]
    assert numbers(".", cwd=trace) == numbers("metadata", cwd=trace) == [1, 2, 3]
    assert numbers(trace / "a") == [1, 3]


def test_nested_traces_are_each_read_once(tmp_path):
    make(tmp_path / "ust" / "uid" / "0", s=[1, 4])
    make(tmp_path / "kernel", s=[2])
    make(tmp_path / "kernel" / "inner", s=[3])
    make(tmp_path / ".unpublished", s=[9])
    (tmp_path / "ust" / "loop").symlink_to(tmp_path)
    assert numbers(tmp_path) == [1, 2, 3, 4]


def test_a_broken_trace_beside_a_good_one_is_damage(tmp_path):
    write_trace(tmp_path / "bad", "nonsense")
    make(tmp_path / "good", s=[1])
    result = lastlap("print", "--count", tmp_path, status=3)
    assert result.stdout == "1\n"
    assert f"damage: {tmp_path}/bad/metadata: line 1: " in result.stderr


def test_a_stream_that_cannot_be_opened_costs_only_itself(tmp_path):
    (make(tmp_path, s=[1]) / "gone").symlink_to("nowhere")
    os.mkfifo(tmp_path / "fifo")
    result = lastlap("print", "--count", tmp_path, status=3)
    assert result.stdout == "1\n"
    assert f"{tmp_path}/gone: cannot open: No such file" in result.stderr


def test_an_archive_of_traces_is_read_in_place(tmp_path):
    make(tmp_path / "traces" / "a", s=[1, 3])
    make(tmp_path / "traces" / "a" / "b", s=[2])
    with tarfile.open(tmp_path / "any name", "w:gz") as archive:
        archive.add(tmp_path / "traces", "traces")
    result = lastlap("print", "--count", tmp_path / "any name", status=None)
    if "this build has no packs" in result.stderr:
        pytest.skip("built without libarchive")
    assert numbers(tmp_path / "any name") == [1, 2, 3]


@pytest.mark.parametrize(
    "prepare, cause",
    [
        (lambda path: None, "cannot open: No such file"),
        (lambda path: path.mkdir(), "there is no trace in it"),
        (lambda path: path.touch(), "the file is empty"),
        (lambda path: path.write_text("hello"), "this is no trace"),
        (lambda path: path.write_bytes(ticks([1])), "no `metadata` file beside it"),
        (os.mkfifo, "this is no file or folder"),
    ],
    ids=["missing", "empty folder", "empty file", "text", "lone stream", "fifo"],
)
def test_what_is_no_trace_is_named_with_the_reason(tmp_path, prepare, cause):
    prepare(tmp_path / "input")
    result = lastlap("print", make(tmp_path / "good", s=[1]), tmp_path / "input", status=1)
    assert result.stdout == ""
    assert result.stderr.startswith(f"lastlap: {tmp_path}/input: ")
    assert cause in result.stderr


def test_a_dump_with_a_ruined_kernel_trace_still_reads():
    run(built("tests/ctf/every_field"))
    (dump,) = dumps()
    before = events(dump)
    (dump / "kernel").mkdir()
    (dump / "kernel" / "trace.dat").write_bytes(bytes(100))
    assert events(dump, status=3) == before


def test_the_build_ran_the_example():
    output = built("examples/read/summary.txt").read_text()
    assert output == "3 events; code sums to 198 over 3 of them\n"


def test_the_example_reports_damage_with_its_place(tmp_path):
    trace = make(tmp_path, a=[1, 2], b=[4, 8])
    os.truncate(trace / "b", (trace / "b").stat().st_size - 1)
    result = run(built("examples/read/summary"), "n", trace, status=3)
    assert result.stdout == "3 events; n sums to 7 over 3 of them\n"
    assert result.stderr.startswith(f"damage: {trace}/b: offset 0: ")


def test_the_manual_shows_a_program_that_works_as_c_and_as_cpp(tmp_path):
    program = (ROOT / "docs/library.md").read_text().split("```c\n")[1].split("```")[0]
    (tmp_path / "main.c").write_text(program)
    library = ("-I", ROOT / "include", "-L", BUILD / "src", "-llastlap-read")
    for compiler in (("cc", "-std=c11"), ("c++", "-std=c++17", "-xc++")):
        if not shutil.which(compiler[0]):
            pytest.skip(f"{compiler[0]} is not installed")
        strict = ("-pedantic", "-Wall", "-Wextra", "-Werror")
        run(*compiler, *strict, tmp_path / "main.c", *library, "-o", tmp_path / "main")
        trace = make(tmp_path / "trace", s=[5])
        result = run(tmp_path / "main", trace, "n", env={"LD_LIBRARY_PATH": BUILD / "src"})
        assert result.stdout == "5 tick n=5\n"


def test_the_manual_names_every_function_of_the_header():
    header = (ROOT / "include/lastlap/read.h").read_text()
    declarations = [line for line in header.splitlines() if line.startswith("LAP_API")]
    names = [line.split("(")[0].split()[-1].lstrip("*") for line in declarations]
    manual = (ROOT / "docs/library.md").read_text()
    assert names
    assert [name for name in names if f"{name}(" not in manual] == []
