"""Names and lines, checked against binutils for every instruction of a program."""

import os
import re
from pathlib import Path

import pytest

from support import built, need, run

SAMPLE = Path(__file__).with_name("sample.cpp")


def locate(binary, addresses):
    """For each address, its (function, file, line) from the innermost inlined call outwards."""
    text = "".join(f"{address:x}\n" for address in addresses)
    lines = run(built("tests/symbols/probe"), "locate", binary, input=text).stdout.splitlines()
    cells = [line.split("\t")[:-1] for line in lines]
    return [list(zip(row[::3], row[1::3], map(int, row[2::3]))) for row in cells]


def instructions(binary):
    """The addresses of the sample's own code, without the padding between functions."""
    listing = run("objdump", "-d", "--no-show-raw-insn", binary).stdout
    functions = re.findall(r"^\w+ <(?:main|_Z)[^@\n]*>:\n(.*?)\n\n", listing + "\n", re.M | re.S)
    lines = re.findall(r"^ *(\w+):\t(.*)", "\n".join(functions), re.M)
    return [int(address, 16) for address, text in lines if not re.search("nop|xchg", text)]


def lines_by_addr2line(binary, addresses):
    output = run("addr2line", "-a", "-i", "-e", binary, *map(hex, addresses)).stdout
    blocks = re.split(r"^0x\w+\n", output, flags=re.M)[1:]
    places = [re.findall(r"^(.*):(\d+|\?)", block, re.M) for block in blocks]
    return [[int(line.replace("?", "0")) for _, line in block] for block in places]


def compile_sample(tmp_path, *flags, compiler="g++"):
    need(compiler)
    run(compiler, "-O2", "-g", *flags, SAMPLE, "-o", "sample", cwd=tmp_path)
    return tmp_path / "sample"


@pytest.mark.parametrize(
    "compiler, flags",
    [("g++", []), ("g++", ["-gdwarf-4", "-no-pie", "-gz"]), ("clang++", ["-gdwarf-4"])],
)
def test_every_instruction_has_the_lines_that_addr2line_gives(tmp_path, compiler, flags):
    binary = compile_sample(tmp_path, *flags, compiler=compiler)
    addresses = instructions(binary)
    ours = [[line for _, _, line in places] for places in locate(binary, addresses)]
    assert max(map(len, ours)) >= 3
    assert ours == lines_by_addr2line(binary, addresses)


@pytest.mark.parametrize(
    "compiler, flags",
    [("g++", []), ("g++", ["-flto"]), ("g++", ["-gsplit-dwarf"]), ("clang++", [])],
)
def test_names_are_demangled_and_inlined_calls_spread_out(tmp_path, compiler, flags):
    binary = compile_sample(tmp_path, *flags, compiler=compiler)
    found = locate(binary, instructions(binary))
    assert {places[-1][0] for places in found} == {
        "main",
        "shop::Basket<int>::total",
        "shop::(anonymous namespace)::hidden",
    }
    deepest = max(found, key=len)
    assert ["for_each" in function for function, _, _ in deepest] == [False, True, False]
    line = SAMPLE.read_text().split("std::for_each")[0].count("\n") + 1
    assert deepest[0][1:] == deepest[2][1:] == (str(SAMPLE), line)


def test_paths_are_absolute_and_tidy(tmp_path):
    (tmp_path / "build").mkdir()
    source = os.path.relpath(SAMPLE, tmp_path / "build")
    run("g++", "-g", f"./{source}", "-o", "sample", cwd=tmp_path / "build")
    binary = tmp_path / "build/sample"
    files = {places[0][1] for places in locate(binary, instructions(binary))}
    assert str(SAMPLE) in files


def test_a_symbol_table_alone_gives_names(tmp_path):
    binary = compile_sample(tmp_path, "-g0")
    found = locate(binary, instructions(binary))
    assert [("shop::Basket<int>::total", "", 0)] in found


def test_a_stripped_function_does_not_take_its_neighbours_name(tmp_path):
    binary = compile_sample(tmp_path, "-rdynamic")
    addresses = instructions(binary)
    before = locate(binary, addresses)
    run("strip", binary)
    pairs = {
        (old[-1][0], new[0][0] if new else None)
        for old, new in zip(before, locate(binary, addresses))
    }
    assert ("main", "main") in pairs and ("shop::(anonymous namespace)::hidden", None) in pairs
    assert all(new in (old, None) for old, new in pairs)


def test_dwarf_that_dwz_shared_is_used_only_if_its_build_id_matches(tmp_path):
    need("dwz")
    binary = compile_sample(tmp_path, "-gdwarf-4")
    addresses = instructions(binary)
    expected = locate(binary, addresses)
    run("cp", binary, "twin", cwd=tmp_path)
    run("dwz", "-m", "shared", "sample", "twin", cwd=tmp_path)
    assert locate(binary, addresses) == expected

    run("cp", built("tests/symbols/probe"), tmp_path / "shared")
    assert [("main", "", 0)] in locate(binary, addresses)
