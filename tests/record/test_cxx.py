"""The header with C++'s own types, and what a mistake looks like in either language."""

import re

import pytest

from support import BUILD, ROOT, dumps, need, run
from support.recording import Dump

STRICT = "-Wall -Wextra -pedantic -Wshadow -Wconversion -Wold-style-cast -Werror".split()


@pytest.mark.parametrize("compiler, standard", [("g++", "c++17"), ("clang++", "c++20")])
def test_strings_spans_enums_and_templates_are_fields(tmp_path, compiler, standard):
    need(compiler)
    command = [compiler, f"-std={standard}", *STRICT, "-I", ROOT / "include"]
    source = ROOT / "tests/record/cxx_fields.cpp"
    run(*command, "-DLAP_DISABLE", "-fsyntax-only", source)
    run(*command, source, BUILD / "src/record/liblastlap.a", "-o", tmp_path / "a")
    run(tmp_path / "a")
    dump = Dump(dumps()[0])

    texts = {"string": "hello world", "view": "hello", "temporary": "t" * 40, "empty": ""}
    texts |= {"counted": "wor", "whole": "hello", "failed": "", "nul": "a\u2400b"}
    assert dump.fields("texts") == [texts] * 2
    assert dump.fields("numbers") == [{"colour": 3, "bits": 5, "atomic": 7, "constant": 9}] * 2
    assert dump.values("printed", "message") == ["hello world, hello, 3"] * 2
    assert len(dump.named("record")) == 4 and dump.values("each", "c") == [*b"hello"] * 2
    for fields in dump.fields("memory"):
        assert fields["copy"] == fields["ref"]["bytes"] == "010002000300"
        assert fields["c_str"]["length"] == 11
        assert fields["pair"]["type"] == "std::pair<int, std::pair<short, short>>"
        assert fields["pair"]["bytes"] == "0100000002000300"


MISTAKES = [
    ("LAP_TRACE(text)", "string literal"),
    ('LAP_TRACE("a", text)', "needs a field macro"),
    ('LAP_TRACE("a"' + ', LAP_U8("b", 1)' * 17 + ")", "at most 16 fields"),
    ('LAP_TRACE("a"' + ', LAP_U8("b", 1)' * 20 + ")", "at most 16 fields"),
    ('LAP_SPAN("a", text)', "needs a field macro"),
]
CXX_MISTAKES = [
    ('LAP_TRACE("a", LAP_STR("b", 1.5))', "LAP_STR takes"),
    ('LAP_TRACE("a", LAP_U32("b", object))', "takes a number"),
    ('LAP_TRACE("a", LAP_BYTES("b", text))', "a pointer and a length"),
    ('LAP_TRACE("a", LAP_REF_STR("b", object))', "LAP_REF_STR takes"),
]


@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++", "clang++"])
def test_a_mistake_gives_one_readable_error(compiler):
    need(compiler)
    cxx = "+" in compiler
    for statement, message in MISTAKES + (CXX_MISTAKES if cxx else []):
        source = "#include <lastlap.h>\nstruct thing { int n; } object;\n"
        source += f"void f(const char *text) {{ {statement}; }}"
        language = ["-xc++", "-std=c++17"] if cxx else ["-xc"]
        command = [compiler, *language, "-I", ROOT / "include", "-fsyntax-only", "-"]
        errors = re.findall(r"error: .*", run(*command, input=source, status=1).stderr)
        assert len(errors) == 1 and message in errors[0], statement
