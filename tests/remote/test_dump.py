"""`lastlap serve PATH`, with the real debuggers."""

import platform
import re
import shutil
import signal

import pytest

from support import ROOT, built, cross, dumps, events, lastlap, run
from support.gdb_remote import Refused, connected, gdb, lldb
from support.reports import compile_program

TEXT = b"a referenced text\0"
# A register that the dump has, what gdb and lldb show for it, and a register that the dump lacks.
KEPT, IN_GDB, IN_LLDB, LACKING = {
    "x86_64": ("rax", "0x0 ", "0x0000000000000000", "cs"),
    "aarch64": ("pc", r"0x\w+ +0x\w+ <compare\+", r"0x\w+ +crasher`compare", "fpsr"),
}[platform.machine()]


def make_dump(how, program=None):
    """The dump, and the address of the text that an event refers to."""
    result = run(program or built("tests/remote/crasher"), how, status=None)
    return dumps()[-1], int(result.stdout, 16)


def compile_crasher(path, *options):
    return compile_program(path, ROOT / "tests/remote/crasher.c", *options)


@pytest.fixture(params=["", "-no-pie", "-static"])
def program(request, tmp_path):
    if request.param:
        return compile_crasher(tmp_path / "crasher", request.param)
    return built("tests/remote/crasher")


def has_frames(output, *functions):
    frames = (rf"#\d+\b[^\n]*\b{function}\b" for function in functions)
    return re.search(".*".join(frames), output, re.DOTALL)


def test_gdb_gets_threads_backtraces_registers_and_memory(program):
    dump, text = make_dump("crash", program)
    output = gdb(
        dump, "info threads", "bt", "thread 2", "bt", "thread 1",
        f"info registers {KEPT} {LACKING}", f"x/bx {text + 2000}", "print constant",
        "print changed_since_the_link", "continue", f"set var ${KEPT} = 1",
    )
    assert re.search(r'\* 1 .*"crasher.*\n +2 .*"bystander"', output)
    assert has_frames(output, "compare", "handle", "main", "bystander")
    assert '"a referenced text", depth=41' in output
    assert re.search(f"{KEPT} +{IN_GDB}", output) and re.search(f"{LACKING} +<unavailable>", output)
    assert f"Cannot access memory at address {text + 2000:#x}" in output
    assert '$1 = "from the file"\n' in output and "$2 = 2\n" in output
    assert "cannot run" in output and "received signal SIGSEGV" in output
    assert "Could not write register" in output


def test_a_variable_that_the_dump_lacks_is_not_taken_from_the_file(tmp_path):
    lastlap("pack", "--scrub", "-o", tmp_path / "pack", make_dump("crash")[0])
    output = gdb(tmp_path / "pack", "print constant", "print changed_since_the_link")
    assert '$1 = "from the file"\n' in output and "$2" not in output


def test_lldb_gets_threads_backtraces_registers_and_memory(program):
    dump, text = make_dump("crash", program)
    output = lldb(
        [dump], "bt all", f"register read {KEPT} {LACKING}", f"memory read -c 16 {text}",
        f"memory read -c 1 {text + 2000}", "target variable constant changed_since_the_link",
        "settings set target.process.disable-memory-cache true", "frame select -r 1", "bt",
        "process trace start",
    )
    assert "stop reason = signal SIGSEGV" in output and "name = 'bystander'" in output
    assert has_frames(output, "compare", "handle", "main", "bystander")
    assert re.search(f"{KEPT} = {IN_LLDB}", output) and f"{LACKING} = 0x" not in output
    assert "a referenced tex\n" in output and "memory read failed" in output
    assert '"from the file"' in output and "changed_since_the_link = 2" in output
    assert 'message="a referenced text", depth=41' in output
    assert "the dump has no hardware trace" in output


def test_lldb_reads_an_aarch64_dump_on_any_machine(tmp_path):
    program, recorder = tmp_path / "crasher", cross.cross_recorder()
    run(cross.COMPILER, "-g", "-static", "-I", ROOT / "include", ROOT / "tests/remote/crasher.c",
        recorder, "-o", program)
    run(*cross.EMULATOR, program, "crash", status=None, cwd=tmp_path)
    output = lldb([dumps()[0]], "bt", "register read x0 cpsr v0")
    assert has_frames(output, "compare", "handle", "main") and "depth=41" in output
    assert re.search(r"x0 = 0x.*cpsr = 0x.*v0 += error: unavailable", output, re.DOTALL)


def test_both_unwind_out_of_the_vdso():
    dump, _ = make_dump("vdso")
    for output in gdb(dump, "bt"), lldb([dump], "bt"):
        assert has_frames(output, r"\w*clock_getres", "handle", "main")


def test_a_snapshot_is_served_from_its_pack_too(tmp_path):
    dump, text = make_dump("snapshot")
    lastlap("pack", "-o", tmp_path / "pack.tar.zst", dump)
    # The frames may point to the text too, and then the dump has some more of the block.
    size = len(TEXT)
    for event in events("-e", "lastlap.region", dump):
        start, held = int(event["fields"]["address"], 16), len(event["fields"]["memory"]) // 2
        size = max(size, start + held - text) if start <= text + size else size
    for path in dump, tmp_path / "pack.tar.zst":
        with connected(path) as client:
            assert len(client.threads()) == 2
            assert client.ask(f"m{text:x},1000") == TEXT.ljust(size, b"x").hex()
            assert client.ask(f"m{text + size:x},1").startswith("E")
            assert client.ask(f"M{text:x},1:00").startswith("E")
            with pytest.raises(Refused, match="no hardware trace"):
                client.trace_state()
    assert "stop reason = snapshot: a referenced text" in lldb([dump])


def test_a_process_that_was_killed_has_no_registers_to_show():
    run(built("tests/remote/crasher"), "kill", status=-signal.SIGKILL)
    lastlap("recover")
    output = gdb(dumps()[-1], "print $sp", "print constant")
    assert "the dump has no registers of thread" in output
    assert "$1 = <unavailable>" in output and '$2 = "from the file"' in output
    assert '"from the file"' in lldb([dumps()[-1]], "target variable constant")


def test_a_program_that_was_rebuilt_is_not_used_unless_the_old_one_is_found(tmp_path):
    program, kept = tmp_path / "program", tmp_path / "kept"
    compile_crasher(program)
    dump, _ = make_dump("crash", program)
    kept.mkdir()
    program.rename(kept / "old")
    shutil.copy(built("tests/remote/debuggee"), program)

    output = gdb(dump, "bt")
    assert f"{program}: missing, or not the build that was dumped" in output
    assert "#0 " in output and not has_frames(output, "main")
    assert has_frames(gdb(f"--debug-dir {kept} {dump}", "bt"), "compare", "main")


def test_a_damaged_dump_is_served_as_far_as_it_can_be_read():
    dump, _ = make_dump("crash")
    for ring in dump.glob("ring-*"):
        ring.write_bytes(ring.read_bytes()[:-3])
    (dump / "hw").mkdir()
    (dump / "hw/perf.data").write_bytes(b"PERFILE2")
    with connected(dump) as client:
        assert len(client.threads()) == 2
        assert client.ask("D") == "OK"
        assert client.server.wait() == 3


def test_what_is_not_one_dump_is_refused(tmp_path):
    dump, _ = make_dump("snapshot")
    make_dump("snapshot")
    assert "holds 2 dumps" in lastlap("serve", dump.parent, input="", status=1).stderr
    assert "missing" in lastlap("serve", tmp_path / "missing", input="", status=1).stderr
    for arguments in [], [dump, "--pid", 1], ["--pid", 0], ["--listen", "0.0.0.0:1", dump]:
        lastlap("serve", *arguments, input="", status=2)
