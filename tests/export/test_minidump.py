"""`export --to minidump`, read by LLDB and by LLVM's obj2yaml."""

import re

from export.subjects import export, record
from support import ROOT, built, lastlap, need, run
from support.cross import COMPILER, EMULATOR, cross_recorder
from support.reports import compile_program, crash, report


def lldb(program, minidump, *commands):
    need("lldb-22")
    options = [word for command in commands for word in ("-o", command)]
    return run("lldb-22", "-x", "-b", program, "-c", minidump, *options).stdout


def registers_in(shown):
    return {name: int(value, 16) for name, value in re.findall(r"^ +(\w+) = (0x\w+)", shown, re.M)}


def test_lldb_shows_the_fault_stacks_registers_and_referenced_memory(tmp_path):
    dump = record("crash")
    minidump = export("minidump", tmp_path / "a.dmp", dump)
    commands = ["bt all", "register read", "v *account"]
    shown = lldb(built("tests/export/subject"), minidump, *commands)

    assert "stop reason = signal SIGSEGV" in shown
    assert re.search(r"ledger_post.*\n.*settle.*\n.*crash.*\n.*main", shown)
    assert re.search(r"wait_for_work\(queue=77\).*\n.*idler", shown)
    assert "number = 4711" in shown
    ours = {k: int(v, 16) for k, v in report(dump)["threads"][0]["registers"].items()}
    ours["rflags"] = ours.pop("eflags")
    assert ours.items() <= registers_in(shown).items()


def test_llvm_reads_every_stream_with_the_build_id_and_the_fault(tmp_path):
    need("obj2yaml")
    program = built("tests/export/subject")
    minidump = export("minidump", tmp_path / "a.dmp", record("crash"))
    shown = run("obj2yaml", minidump).stdout

    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    first = re.search(r"Module Name: +'?([^'\n]*)'?\n +CodeView Record: +(\w+)", shown)
    assert first.groups() == (str(program), b"LEpB".hex().upper() + build_id.upper())
    assert re.search(r"Exception Code: +0xB\n +Exception Flags: +0x1\n.*Address: +0x28\n", shown)
    assert re.search(r"Platform ID: +Linux", shown)
    assert b"lost 1 extras" in minidump.read_bytes()


def test_memory_beyond_breakpads_limit_is_left_out_with_a_warning(tmp_path):
    (tmp_path / "many.c").write_text(
        """#include <lastlap.h>
        #include <stdlib.h>
        int main(void) {
            char *memory = calloc(5000, 64);
            lap_start(0);
            for (int i = 0; i < 5000; i++) LAP_TRACE("e", LAP_REF("r", memory + 64 * i, 8));
            __builtin_trap();
        }"""
    )
    program = compile_program(tmp_path / "many", "many.c")
    result = lastlap("export", "--to", "minidump", "-o", tmp_path / "a.dmp", crash(program=program))
    assert "Breakpad reads 4096 at most" in result.stderr
    assert re.search(r"main at many.c:7.*\n.*libc", lldb(program, tmp_path / "a.dmp", "bt"))


def test_an_aarch64_dump_has_its_stack_and_registers(tmp_path):
    sources = [ROOT / "tests/export" / name for name in ("subject.c", "ledger.c")]
    library = cross_recorder()
    program = compile_program(tmp_path / "p", *sources, compiler=COMPILER, library=library)
    dump = crash(*EMULATOR[1:], program, "crash", program=EMULATOR[0])
    shown = lldb(program, export("minidump", tmp_path / "a.dmp", dump), "bt", "register read")

    assert re.search(r"ledger_post.*\n.*settle.*\n.*crash.*\n.*main", shown)
    ours = report(dump)["threads"][0]["registers"]
    theirs = registers_in(shown)
    assert all(theirs[name] == int(ours[name], 16) for name in ("x0", "x19", "x28", "sp", "pc"))


def test_two_dumps_are_refused(tmp_path):
    dumps = [record("crash"), record("crash")]
    lastlap("export", "--to", "minidump", "-o", tmp_path / "a.dmp", *dumps, status=2)
    assert not (tmp_path / "a.dmp").exists()
