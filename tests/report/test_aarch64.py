"""Dumps of an emulated AArch64 program, reported on this machine."""

import re

import pytest

from support import TOOL, cross, events, lastlap, need, run
from support.reports import CRASHER, compile_program, crash, marked, own_frames, report
from support.reports import report_text

CRASH = ["poke", "store", "handle"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """Its return addresses are signed, and it keeps no frame pointers."""
    flags = ["-O2", "-mbranch-protection=pac-ret", "-fomit-frame-pointer"]
    output = tmp_path_factory.mktemp("aarch64") / "crasher"
    library = cross.cross_recorder()
    return compile_program(output, CRASHER, *flags, compiler=cross.COMPILER, library=library)


def emulate(program, way):
    return crash(*cross.EMULATOR[1:], program, way, program=cross.EMULATOR[0], cwd=program.parent)


@pytest.mark.parametrize(
    "way, names, diagnosis",
    [
        ("null", [*CRASH, "null"], "null_pointer"),
        ("null_call", ["null_call"], "null_call"),
        ("assertion", ["assertion"], "assertion"),
        ("in_handler", [*CRASH, "on_signal", "in_handler"], "null_pointer"),
    ],
)
def test_stacks_are_exact_to_their_end(program, way, names, diagnosis):
    facts = report("--sysroot", cross.SYSROOT, emulate(program, way))
    thread = facts["threads"][0]
    assert (facts["arch"], facts["cause"]["diagnosis"]) == ("aarch64", diagnosis)
    assert own_frames(thread) == [(name, marked(name)) for name in [*names, "main"]]
    assert {frame["trust"] for frame in thread["stack"]} == {"exact"}
    assert thread["stack_end"] == "complete"
    assert thread["registers"]["pc"] == thread["stack"][0]["address"]


@pytest.mark.parametrize("through", ["core", "serve"])
def test_gdb_unwinds_through_signed_frames(program, tmp_path, through):
    need("gdb-multiarch")
    dump, root = emulate(program, "null"), f"--sysroot={cross.SYSROOT}"
    lastlap("export", "--to", "core", root, "-o", tmp_path / "core", dump)
    targets = {"core": f"core {tmp_path}/core", "serve": f"remote | {TOOL} serve {root} {dump}"}
    commands = ["-ex", f"target {targets[through]}", "-ex", "backtrace"]
    shown = run("gdb-multiarch", "-nx", "-batch", program, *commands).stdout
    assert re.findall(r"^#\d .*?(\w+) \(", shown, re.M)[-5:] == [*CRASH, "null", "main"]
    assert "[PAC]" in shown


def test_tagged_pointers_match_their_references(tmp_path):
    (tmp_path / "tags.c").write_text(
        """#include <lastlap.h>
        #define TAG(pointer, tag) ((char *)((uintptr_t)(pointer) | (uintptr_t)(tag) << 56))
        static const char packet[] = "constant";
        static char key[] = "hidden";
        int main(void) {
            lap_start(0);
            lap_secret(TAG(key, 1), sizeof key);
            LAP_TRACE("key", LAP_REF("it", TAG(key, 2), 6));
            LAP_TRACE("rx", LAP_REF_WITH("it", TAG(packet, 0xb4), 8, LAP_CHECK));
            LAP_TRACE("use", LAP_PTR("at", TAG(packet, 7)));
            return *(volatile char *)TAG(packet + 2, 9) = 0;
        }"""
    )
    options = {"compiler": cross.COMPILER, "library": cross.cross_recorder()}
    dump = emulate(compile_program(tmp_path / "tags", "tags.c", **options), "")
    key, packet = (event["fields"]["it"] for event in events("-e", "key,rx", dump))

    assert (key["reason"], packet["state"]) == ("secret", "intact")
    assert not any(b"hidden" in file.read_bytes() for file in dump.iterdir())
    assert "points 2 bytes into a" in report_text(dump)
    followed = lastlap("follow", hex(int(packet["address"], 16) | 3 << 56), dump).stdout
    assert " rx " in followed and " use " in followed
