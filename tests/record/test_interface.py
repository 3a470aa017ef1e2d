"""The header, as users' compilers see it, and the library, as their linkers do."""

import re

import pytest

from support import BUILD, ROOT, built, dumps, need, run
from support.recording import Dump

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Werror"]
COMPILERS = {
    "gcc": ["gcc", "-std=c11"],
    "clang": ["clang", "-std=c11"],
    "g++": ["g++", "-std=c++17", "-Wold-style-cast", "-xc++"],
    "clang++": ["clang++", "-std=c++17", "-Wold-style-cast", "-xc++"],
}
STATIC = ["-xnone", BUILD / "src/record/liblastlap.a"]
WHOLE_API = ROOT / "tests/compat/whole_api.c"


def build(compiler, *arguments, **options):
    need(COMPILERS[compiler][0])
    return run(*COMPILERS[compiler], "-I", ROOT / "include", *arguments, **options)


def check_whole_api(program):
    run(program)
    snapshot, crash = map(Dump, dumps())
    names = ["span", "pair", "values", "burst", "note", "format", "pair", "span"]
    assert sorted(event["name"] for event in snapshot.events) == sorted(names * 2 + ["built"])
    for event in snapshot.named("values"):
        assert [event["fields"][name] for name in "abcdefghijlm"] == [
            1,
            2,
            3,
            4,
            -1,
            -2,
            -3,
            -4,
            0.5,
            True,
            "text",
            b"text".hex(),
        ]
        assert event["fields"]["p"]["type"] == "struct connection" and event["extra"]["stack"]
    assert snapshot.values("format", "message") == ["text has 4 of at most 4096, 10240 and 512"] * 2
    assert crash.cause["signal"] == 6


def test_the_whole_interface_works_through_the_shared_library():
    check_whole_api(built("tests/record/whole_api"))


def test_a_program_built_with_the_released_headers_still_works():
    check_whole_api(built("tests/record/whole_api_v1"))


def check_second_api(program):
    run(program, input="")
    (dump,) = map(Dump, dumps())
    assert [event["fields"] for event in dump.named("request")] == [
        {"span_id": 7, "verb": "GET"},
        {"span_id": 8, "verb": "PUT"},
        {"span_id": 7, "status": 200},
        {"span_id": 8, "status": 404},
    ]
    assert dump.values("square", "value") == [0, 1, 4]
    assert [event["span"] for event in dump.named("cycle")] == ["begin", "end"]
    assert dump.values("lastlap.annotation", "value") == ["2"]


def test_a_program_built_with_the_second_releases_headers_still_works():
    check_second_api(built("tests/record/second_api_v2"))


def test_the_second_releases_interface_still_compiles(tmp_path):
    source = ROOT / "tests/compat/second_api.c"
    build("g++", *STRICT, "-Wno-old-style-cast", source, *STATIC, "-o", tmp_path / "a")
    check_second_api(tmp_path / "a")


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", "-O0"),
        ("gcc", "-O2 -static"),
        ("gcc", "-O3 -flto -masm=intel -Wl,--gc-sections"),
        ("clang", "-O2"),
        ("g++", "-O2"),
        ("clang++", "-O2"),
    ],
)
def test_the_whole_interface_compiles_without_a_warning(tmp_path, compiler, flags):
    if "intel" in flags and "x86_64" not in run("gcc", "-dumpmachine").stdout:
        pytest.skip("Intel syntax is for x86")
    result = build(compiler, *STRICT, *flags.split(), WHOLE_API, *STATIC, "-o", tmp_path / "a")
    assert result.stderr == ""
    check_whole_api(tmp_path / "a")


def test_a_pointer_may_be_a_macro_with_commas():
    source = """#include <lastlap.h>
        #define MAC (const char[]){1, 2, 3}
        void f(void) { LAP_TRACE("a", LAP_BYTES("b", MAC, 3), LAP_REF_WITH("c", MAC, 3, 0)); }"""
    build("gcc", *STRICT, "-fsyntax-only", "-xc", "-", input=source)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_lap_disable_needs_no_library(tmp_path, compiler):
    build(compiler, *STRICT, "-DLAP_DISABLE", WHOLE_API, "-o", tmp_path / "a")
    run(tmp_path / "a")
    assert dumps() == []


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_tracepoints_work_in_templates_lambdas_and_inline_functions(tmp_path, compiler):
    (tmp_path / "shared.h").write_text(
        """
        #include <lastlap.h>
        #include <string>
        enum class colour { red = 3 };
        template <class A, class B> int sum() { return sizeof(A) + sizeof(B); }
        inline void in_header(int n) { LAP_SPAN("header", LAP_I32("n", n)); }
        template <class T> void generic(T value) { LAP_PRINTF("generic", "%g", value + 0.0); }
        """
    )
    (tmp_path / "other.cpp").write_text('#include "shared.h"\nvoid other() { in_header(1); }')
    (tmp_path / "main.cpp").write_text(
        """
        #include "shared.h"
        void other();
        int main() {
            lap_start(nullptr);
            other();
            in_header(2);
            generic(1), generic(2.5f);
            [](auto c) { LAP_TRACE("lambda", LAP_U8("c", c), LAP_I32("s", sum<int, char>())); }
                (colour::red);
            try { LAP_SPAN("thrown"); throw 1; } catch (int) {}
            for (int i = 0; i < 2; i++) {
                LAP_TRACE("temporary", LAP_STR("s", std::string(40, 't').c_str()));
                LAP_PRINTF("printed", "%s", std::string(40, 'p').c_str());
            }
            return lap_snapshot(nullptr);
        }
        """
    )
    sources = [tmp_path / "main.cpp", tmp_path / "other.cpp"]
    build(compiler, *STRICT, "-O2", *sources, *STATIC, "-o", tmp_path / "a")
    run(tmp_path / "a")
    dump = Dump(dumps()[0])
    assert dump.fields("header") == [{"n": 1}, {}, {"n": 2}, {}]
    assert dump.values("generic", "message") == ["1", "2.5"]
    assert dump.fields("lambda") == [{"c": 3, "s": 5}] and len(dump.named("thrown")) == 2
    assert dump.values("temporary", "s") == ["t" * 40] * 2
    assert dump.values("printed", "message") == ["p" * 40] * 2


@pytest.mark.parametrize("compiler", ["gcc", "clang++"])
@pytest.mark.parametrize(
    "good, bad",
    [
        ('LAP_TRACE("a")', "LAP_TRACE(text)"),
        (
            'LAP_TRACE("a", LAP_REF_AS("b", char, text))',
            'LAP_TRACE("a", LAP_REF_AS("b", int, text))',
        ),
        ('LAP_PRINTF("a", "%s", text)', 'LAP_PRINTF("a", "%d", text)'),
        (
            'LAP_TRACE("a"' + ', LAP_U8("b", 1)' * 16 + ")",
            'LAP_TRACE("a"' + ', LAP_U8("b", 1)' * 17 + ")",
        ),
    ],
    ids=["name", "type", "format", "count"],
)
def test_the_compiler_catches_misuse(compiler, good, bad):
    for statement, status in ((good, 0), (bad, 1)):
        source = f"#include <lastlap.h>\nvoid f(const char *text) {{ (void)text; {statement}; }}"
        language = [] if "+" in compiler else ["-xc"]
        build(
            compiler,
            "-Wall",
            "-Werror",
            "-fsyntax-only",
            *language,
            "-",
            input=source,
            status=status,
        )


def test_the_library_needs_libc_alone_and_neither_its_heap_nor_its_stdio():
    library = built("src/record/liblastlap.so")
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", library).stdout)
    assert [name for name in needed if not name.startswith("ld-")] == ["libc.so.6"]
    imported = run("nm", "-D", "--undefined-only", library).stdout
    assert not re.findall(r"\w*(?:alloc\b|printf|fopen|mutex|pthread_create|opendir)\w*", imported)
