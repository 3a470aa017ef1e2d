"""LAP_REF_AS memory as its C type."""

import re
import shutil

import pytest

from page.data import page_blocks
from support import ROOT, built, need, run
from support.reports import compile_program, crash, report, report_text

PEER = {"port": 443, "address": "c0000201"}
CONNECTION = {
    "id": 2**64 - 1,
    "balance": -42,
    "state": "ESTABLISHED",
    "previous": "CLOSED",
    "unnamed": 7,
    "secure": True,
    "name": 'café "x"',
    "peer": PEER,
    "flag": 1,
    "level": 1234,
    "delta": -3,
    "word": 0x04030201,
    "octets": "01020304",
    "ratio": 0.1,
    "cost": 1e100,
    "unset": "NaN",
    "grid": [[1, 2, 3], [4, 5, 6]],
    "route": [{"port": 1, "address": "00000000"}, {"port": 2, "address": "00000000"}],
    "next": "0x1000",
    "many": [0] * 99 + [9],
    "tail": "",
}


def memories(*arguments):
    return {memory["event"]: memory for memory in report(*arguments)["threads"][0]["memory"]}


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", []),
        ("gcc", ["-gdwarf-2"]),
        ("gcc", ["-gdwarf-4", "-fdebug-types-section"]),
        ("gcc", ["-gsplit-dwarf"]),
        ("clang", ["-O2"]),
    ],
)
def test_every_kind_of_member_has_its_value(tmp_path, compiler, flags):
    need(compiler)
    source = ROOT / "tests/report/typed.c"
    program = compile_program(tmp_path / "typed", source, *flags, compiler=compiler)
    found = memories("--full", crash(program=program))
    assert found["connection"]["value"] == CONNECTION
    assert found["peer"]["value"] == PEER


def test_text_reads_as_c_and_marks_what_it_shortens():
    dump = crash(program=built("tests/report/typed"))
    text = re.sub(r"\s+", " ", report_text("--full", dump))
    assert "const endpoint { port = 443, address = <c0 00 02 01> }" in text
    assert "balance = -42, state = ESTABLISHED," in text
    assert "grid = { {1, 2, 3}, {4, 5, 6} }," in text
    assert "(--full shows the rest)" in report_text(dump)
    assert "0, 0, ...}" in page_blocks(dump)[0]
    assert memories(dump)["connection"]["value_cut"]


def test_without_dwarf_the_bytes_remain(tmp_path):
    program = shutil.copy(built("tests/report/typed"), tmp_path)
    run("strip", program)
    peer = memories(crash(program=program))["peer"]
    assert (peer["value"], peer["bytes"]) == (None, "bb01c0000201")
    assert "no debug information" in peer["value_missing"]


def test_a_name_that_two_layouts_share_is_not_guessed(tmp_path):
    (tmp_path / "other.c").write_text("struct a { int y, x; } a; struct b { char c[64]; } b;")
    (tmp_path / "main.c").write_text(
        """#include <lastlap.h>
        static struct a { int x, y; } one = {1, 2};
        static struct b { int x; } two = {3};
        int main(void) {
            lap_start(0);
            LAP_TRACE("same_size", LAP_REF_AS("it", struct a, &one));
            LAP_TRACE("other_size", LAP_REF_AS("it", struct b, &two));
            return lap_snapshot(0);
        }"""
    )
    found = memories(crash(program=compile_program(tmp_path / "main", "other.c", "main.c")))
    assert "several different types" in found["same_size"]["value_missing"]
    assert found["other_size"]["value"] == {"x": 3}


def test_cpp_classes_are_found_in_their_namespaces_with_their_bases(tmp_path):
    need("g++")
    (tmp_path / "main.cpp").write_text(
        """#include <lastlap.h>
        namespace other { struct Order { int a, b, c; } order; }
        namespace shop {
        struct Base { int id = 5; };
        enum class Side : char { buy, sell };
        template <typename T> struct Box { T inside; };
        class Order : Base { Side side = Side::sell; int count = 9; static int total; };
        }
        int main() {
            static shop::Order order;
            static shop::Box<shop::Box<long>> box = {{-1}};
            lap_start(nullptr);
            LAP_TRACE("order", LAP_REF_AS("it", shop::Order, &order));
            LAP_TRACE("box", LAP_REF_AS("it", shop::Box<shop::Box<long>>, &box));
            return lap_snapshot(nullptr);
        }"""
    )
    found = memories(crash(program=compile_program(tmp_path / "main", "main.cpp", compiler="g++")))
    assert found["order"]["value"] == {"Base": {"id": 5}, "side": "sell", "count": 9}
    assert found["box"]["value"] == {"inside": {"inside": -1}}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_standard_containers_show_their_contents(tmp_path, compiler):
    need(compiler)
    (tmp_path / "main.cpp").write_text(
        """#include <lastlap.h>
        #include <span>
        #include <string>
        #include <vector>
        static const short prices[] = {3, -4};
        struct Order {
            std::string brief = "short", note = std::string(40, 'n'), none, key = note + "hidden";
            std::string_view view = std::string_view(note).substr(37);
            std::vector<int> ids = {1, 2, 3}, empty;
            std::vector<std::string> tags = {"a", std::string(20, 'b')};
            std::span<const short> cost = prices;
        };
        int main() {
            Order &order = *new Order;
            lap_start(nullptr);
            lap_secret(order.key.data(), order.key.size());
            LAP_TRACE("order", LAP_REF_AS("it", Order, &order));
            LAP_TRACE("tags", LAP_REF_AS("it", std::vector<std::string>, &order.tags));
            return lap_snapshot(nullptr);
        }"""
    )
    dump = crash(
        program=compile_program(tmp_path / "p", "-std=c++20", "main.cpp", compiler=compiler)
    )
    found = memories(dump)
    tags = ["a", "b" * 20]
    assert found["order"]["value"] == {
        **{"brief": "short", "note": "n" * 40, "none": "", "key": None, "view": "nnn"},
        **{"ids": [1, 2, 3], "empty": [], "tags": tags, "cost": [3, -4]},
    }
    assert found["tags"]["value"] == tags
    assert not any(b"nhidden" in file.read_bytes() for file in dump.iterdir())
