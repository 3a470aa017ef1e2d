"""Core files, checked against the gdb that wrote them."""

import re
import struct

import pytest

from support import built, run
from support.cores import make_core


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return make_core(tmp_path_factory.mktemp("core"))


def probe(path, *addresses, status=0):
    text = "".join(f"{address:x}\n" for address in addresses)
    result = run(built("tests/symbols/probe"), "core", path, input=text, status=status)
    return (result.stdout + result.stderr).splitlines()


def test_the_process_its_signal_and_its_registers_are_as_gdb_saw_them(core):
    path, _, pid, output = core
    lines = probe(path)
    assert lines[0].startswith(f"process {pid} victim ")
    assert lines[1] == "signal 11 1 0x1234"
    assert f"mapping {path.with_name('victim')}" in lines

    registers = [line.split()[1:] for line in lines if line.startswith("register")]
    assert len({tid for tid, _, _ in registers}) == 2
    ours = {name: value for tid, name, value in registers if int(tid) == pid}
    theirs = dict(re.findall(r"^(\w+) +(0x\w+)", output.replace("cpsr", "pstate"), re.M))
    assert ours == {name: theirs[name] for name in ours}


def test_pages_that_were_left_out_are_absent_and_not_zero(core):
    path, pages, _, _ = core
    lines = probe(path, pages, pages + 4093, pages + 4096, pages + 8192, 0)
    assert lines[-5:] == [
        "memory 8 kkkkkkkk",
        "memory 3 kkk",
        "memory 0 ",
        "memory 8 kkkkkkkk",
        "memory 0 ",
    ]


def test_a_cut_core_keeps_what_is_left_and_says_so(core, tmp_path):
    path, pages, _, _ = core
    data = path.read_bytes()
    (tmp_path / "cut").write_bytes(data[: data.index(b"k" * 4096) + 5])
    lines = probe(tmp_path / "cut", pages, pages + 8192)
    assert "the core was cut short" in lines[0]
    assert lines[-2:] == ["memory 5 kkkkk", "memory 0 "]


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda data: b"", "not an ELF core file"),
        (lambda data: data[:16] + struct.pack("<H", 3) + data[18:], "but not a core file"),
        (lambda data: data[:18] + struct.pack("<H", 243) + data[20:], "only cores of x86-64"),
        (lambda data: data[:100], "ends in its program headers"),
    ],
)
def test_what_is_not_a_core_is_refused_with_the_reason(core, tmp_path, spoil, message):
    (tmp_path / "bad").write_bytes(spoil(core[0].read_bytes()))
    assert message in probe(tmp_path / "bad", status=1)[0]
