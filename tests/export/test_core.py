"""`export --to core`, opened by gdb, lldb and elfutils."""

import re

import pytest

from export.subjects import export, pack, record, record_copy
from support import ROOT, built, events, lastlap, need, run
from support.cross import COMPILER, EMULATOR, SYSROOT, cross_recorder
from support.reports import compile_program, crash

SOURCES = [ROOT / "tests/export" / name for name in ("subject.c", "ledger.c")]


def gdb(program, core, *commands, debugger="gdb"):
    need(debugger)
    options = [word for command in commands for word in ("-ex", command)]
    result = run(debugger, "-nx", "-batch", program, core, *options, status=None)
    return result.stdout + result.stderr


@pytest.mark.parametrize("program", ["subject", "subject_fixed"])
def test_gdb_shows_backtraces_locals_and_referenced_memory(tmp_path, program):
    core = export("core", tmp_path / "core", record("crash", program=program))
    shown = gdb(
        built(f"tests/export/{program}"),
        core,
        "thread apply all backtrace",
        "print after",
        "print *account",
        "print $_siginfo._sifields._sigfault.si_addr",
        "up",
        "print memo",
        "print untraced[1 << 19]",
    )

    assert "Program terminated with signal SIGSEGV" in shown
    assert re.search(
        r"#0 .* ledger_post \(account=0x\w+, amount=250\) at .*ledger.c:7\n"
        r"#1 .* settle .*\n#2 .* crash .*\n#3 .* main \(argc=2",
        shown,
    )
    assert re.search(r"in (\w*_)?pause .*\n#\d .* wait_for_work \(queue=77\).*\n.* idler", shown)
    assert "$1 = 1250\n" in shown
    assert re.search(r'\$2 = {number = 4711, balance = 1000, owner = "Ada".*limit = 0x28}', shown)
    assert "$3 = (void *) 0x28\n" in shown
    assert re.search(r'\$4 = 0x\w+ "rent for May"\n', shown)
    assert "Cannot access memory" in shown.split("$4")[1]
    assert "warning" not in shown.lower()
    assert core.stat().st_size < 1 << 20


def test_gdb_unwinds_through_the_vdso(tmp_path):
    core = export("core", tmp_path / "core", record("vdso"))
    shown = gdb(built("tests/export/subject"), core, "backtrace")
    assert re.search(r"clock_gettime.*\n.* in_vdso .*\n.* main ", shown)
    assert "warning" not in shown.lower()


@pytest.mark.parametrize("linking", ["-static", "-static-pie"])
def test_a_static_program_needs_no_link_map(tmp_path, linking):
    program = compile_program(tmp_path / "static", linking, *SOURCES)
    core = export("core", tmp_path / "core", record("crash", program=program))
    assert re.search(r"ledger_post .*\n.* settle .*rent for May", gdb(program, core, "backtrace"))


def test_a_dump_from_aarch64_makes_a_core_for_it(tmp_path):
    library = cross_recorder()
    options = ["-g", "-D_GNU_SOURCE", "-I", ROOT / "include", "-o", tmp_path / "subject"]
    run(COMPILER, *options, *SOURCES, library)
    dump = crash(*EMULATOR[1:], tmp_path / "subject", "crash", program=EMULATOR[0], cwd=tmp_path)
    lastlap("export", "--to", "core", "--sysroot", SYSROOT, "-o", tmp_path / "core", dump)
    shown = gdb(tmp_path / "subject", tmp_path / "core", "backtrace", debugger="gdb-multiarch")
    assert re.search(r"ledger_post .*amount=250.*\n.* settle .*rent for May.*\n.* crash ", shown)


def test_gdb_has_every_register(tmp_path):
    dump = record("secrets")
    (registers,) = [e["fields"] for e in events(dump) if e["name"] == "lastlap.registers"]
    del registers["known"]
    registers.pop("pstate", None)
    commands = [f'printf "{name}=%lx\\n", ${name}' for name in registers]
    shown = gdb(built("tests/export/subject"), export("core", tmp_path / "core", dump), *commands)
    for name, value in registers.items():
        assert f"\n{name}={value[2:]}\n" in shown


def test_more_runs_of_memory_than_an_elf_header_can_count(tmp_path):
    dump = record("scattered", 70000, LASTLAP_RING="4M")
    core = export("core", tmp_path / "core", dump)
    # The memory behind the innermost frames' pointers fills at most 64 of these gaps.
    gaps = [f"print cells[{i}]" for i in range(1, 140000, 2000)]
    commands = ["print cells[2 * 69999]", *gaps]
    shown = gdb(built("tests/export/subject"), core, *commands)
    assert "$1 = 69999\n" in shown and "Cannot access memory" in shown


def test_lldb_and_elfutils_unwind_it_too(tmp_path):
    need("lldb-22", "eu-stack")
    core = export("core", tmp_path / "core", pack(record("crash"), tmp_path / "dump.tar.zst"))
    program = built("tests/export/subject")
    for shown in (
        run("lldb-22", "-x", "-b", program, "-c", core, "-o", "bt").stdout,
        run("eu-stack", "-e", program, "--core", core).stdout,
    ):
        assert re.search(r"ledger_post.*\n.*settle.*\n.*crash.*\n.*main", shown)


def test_losses_are_a_note_and_show_when_gdb_starts(tmp_path):
    core = export("core", tmp_path / "core", record("crash"))
    assert re.search(rb"LASTLAP\0lost 1 extras.*\n", core.read_bytes())
    assert "[lastlap: 1 loss]" in gdb(built("tests/export/subject"), core)


def test_a_program_that_has_moved_is_found_by_its_build_id(tmp_path):
    program, moved = tmp_path / "subject", tmp_path / "elsewhere/subject"
    dump = record_copy(program, "crash")
    moved.parent.mkdir()
    program.rename(moved)
    command = ["export", "--to", "core", "-o", tmp_path / "core", dump]

    assert "will not find the program" in lastlap(*command).stderr
    assert lastlap(*command, "--debug-dir", moved.parent).stderr == ""
    assert re.search(r"ledger_post .*\n.* settle", gdb(moved, tmp_path / "core", "backtrace"))


def test_only_a_dump_makes_a_core(tmp_path):
    record("crash")
    folder = record("crash").parent
    result = lastlap("export", "--to", "core", "-o", tmp_path / "core", folder, status=1)
    assert "one dump at a time" in result.stderr
    assert not (tmp_path / "core").exists()
