"""Dumps of an emulated AArch64 program, reported on this machine."""

import pytest

from support import cross
from support.reports import CRASHER, compile_program, crash, marked, own_frames, report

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
