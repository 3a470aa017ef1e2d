"""One name means one thing, in a program that links both libraries."""

import re
from collections import defaultdict

from support import ROOT, built, dumps, need, run

PROGRAM = """
#include <lastlap.h>
#include <lastlap/read.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    struct lap_reader *reader;
    const struct lap_event *event;

    lap_start(NULL);
    LAP_TRACE("both.linked", LAP_U32("number", 7));
    if (argc < 2)
        return lap_snapshot("test");
    if (lap_reader_open(argv[1], &reader, NULL) < 0)
        return 1;
    while (lap_reader_next(reader, &event, NULL) > 0)
        puts(lap_event_name(event));
    lap_reader_close(reader);
}
"""


def libraries():
    return [built("src/record/liblastlap.a"), built("src/liblastlap-read.a")]


def definitions(library):
    """Each global symbol, with all the symbols of the object file that defines it."""
    objects = defaultdict(set)
    for line in run("nm", "-Ag", "--defined-only", library).stdout.splitlines():
        _, member, symbol = line.rsplit(":", 2)
        objects[member].add(symbol.split()[-1])
    return {name: symbols for symbols in objects.values() for name in symbols}


def test_the_static_libraries_share_whole_objects_or_nothing():
    """A linker takes a shared object once. Any other shared name clashes in some program."""
    recorder, reader = map(definitions, libraries())
    assert "lap_start" in recorder and "lap_reader_open" in reader
    assert [name for name in recorder if reader.get(name, recorder[name]) != recorder[name]] == []


def test_lld_links_both_static_libraries_into_one_program(tmp_path):
    need("ld.lld")
    (tmp_path / "main.c").write_text(PROGRAM)
    needed = re.findall(r"NEEDED +(lib\S+)", run("objdump", "-p", built("src/lastlap")).stdout)
    everything = [f"-Wl,-u,{name}" for library in libraries() for name in definitions(library)]
    options = ["-fuse-ld=lld", "-I", ROOT / "include", *everything]
    others = [*(f"-l:{name}" for name in needed), "-liberty"]
    run("cc", *options, "main.c", *libraries(), *others, cwd=tmp_path)
    run(tmp_path / "a.out")
    assert "both.linked" in run(tmp_path / "a.out", *dumps()).stdout.split()
