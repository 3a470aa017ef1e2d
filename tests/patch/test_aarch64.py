"""The same calls on AArch64: this machine's tool plans for a program that qemu-user runs."""

import re
import signal
from collections import namedtuple

import pytest

from support import ROOT, dumps, lastlap, run
from support.calls import calls_in, run_calls, subject
from support.cross import COMPILER, EMULATOR, cross_recorder

SOURCES = ROOT / "tests/patch"
Call = namedtuple("Call", "name sp link code")


@pytest.fixture(name="emulator")
def emulator_fixture():
    """Its program gets the AArch64 agent in place of the libraries that `run` preloads."""
    subject("everywhere")
    libraries = cross_recorder().parents[1]
    return [*EMULATOR, "-E", f"LD_PRELOAD={libraries}/probe/agent/liblastlap-agent.so"]


def compile_shapes(folder, *options):
    run(COMPILER, *options, SOURCES / "shapes.c", "-o", folder / "shapes")
    return folder / "shapes"


def executed_calls(program):
    """From qemu's own log of the blocks that ran, with the stack pointer before each."""
    rows = [row.split() for row in run("nm", "-S", program).stdout.splitlines()]
    parts = [(int(r[0], 16), int(r[1], 16), r[3]) for r in rows if len(r) == 4]
    ranges = f"0x400000..{max(start + size for start, size, _ in parts):#x}"
    log = program.with_suffix(".log")
    options = ["-d", "cpu,nochain", "-dfilter", ranges, "-D", log]
    result = run(*EMULATOR, *options, program, status=-signal.SIGABRT, cwd=program.parent)
    starts = {start: (size, name) for start, size, name in parts if name.startswith("shape_")}
    starts = {start: it for start, it in starts.items() if it[1] != "shape_compare"}  # From libc.
    found, stack = [], []
    for match in re.finditer(r"PC=(\w+).*?X30=(\w+) +SP=(\w+)", log.read_text(), re.DOTALL):
        pc, link, sp = (int(word, 16) for word in match.groups())
        # Both a return and a tail call leave with the stack as it was at the entry.
        top = stack[-1] if stack else None
        has_left = top and sp >= top.sp and (pc == top.link or pc not in top.code)
        if has_left and not (pc in starts and top.name != "shape_tail_by_pointer"):
            while stack and (stack[-1].sp, stack[-1].link) == (top.sp, top.link):
                found.append("-" + stack.pop().name)
        if pc in starts and not (stack and (stack[-1].sp, stack[-1].code.start) == (sp, pc)):
            size, name = starts[pc]
            stack.append(Call(name, sp, link & 0xFFFFFFFF, range(pc, pc + size)))
            found.append("+" + name)
    return found, result.stdout


@pytest.mark.parametrize("protection", ["none", "standard"])
def test_calls_agree_with_what_the_emulator_executed(emulator, tmp_path, protection):
    program = compile_shapes(tmp_path, "-O2", "-no-pie", f"-mbranch-protection={protection}")
    right, output = executed_calls(program)
    result = run_calls("shapes!shape_*,-shape_compare", *emulator, program, cwd=tmp_path)
    assert result.stdout == output
    assert "warning" not in result.stderr
    assert len(right) > 250
    assert calls_in(dumps()[0]) == right


def test_a_ruinous_hook_changes_nothing_and_a_wrapper_does(emulator, tmp_path):
    program, vandal = compile_shapes(tmp_path, "-O2"), tmp_path / "libvandal.so"
    run(COMPILER, "-O2", "-shared", "-fPIC", f"-I{ROOT}/src", SOURCES / "vandal.c", "-o", vandal)
    emulator[-1] += f":{vandal}"
    options = {"env": {"VANDAL": subject("libvandal.so")}, "cwd": tmp_path}
    right = run(*EMULATOR, program, "exit", **options).stdout
    for module, stride in ("shapes", 1), (f"{EMULATOR[-1]}/lib/libc.so.6", 2):
        result = run(subject("everywhere"), stride, module, *emulator, program, "exit", **options)
        assert result.stdout == right
        assert int(re.search(r"(\d+) hits", result.stderr)[1]) > 200
    options["env"]["WRAP"] = "write"
    result = run(subject("everywhere"), 1, module, *emulator, program, "exit", **options)
    assert result.stdout == right[: len(right) // 2]


def test_a_crash_in_moved_code_shows_the_original_function(emulator, tmp_path):
    source = tmp_path / "crash.c"
    source.write_text(
        "__attribute__((noipa)) int load(int *p) { return *p; }\n"
        "int main(void) { return load(0) + 1; }\n"
    )
    run(COMPILER, "-O2", "-g", source, "-o", tmp_path / "crash")
    run_calls("crash!*", *emulator, tmp_path / "crash", status=-signal.SIGSEGV, cwd=tmp_path)
    assert f"load at {source}:1" in lastlap("report", dumps()[0]).stdout
