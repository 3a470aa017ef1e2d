"""The recorder, built with musl."""

import fcntl
import platform
import signal
import subprocess
from pathlib import Path

import pytest

from support import BUILD, ROOT, dumps, events, lastlap, need, run
from support.reports import CRASHER, compile_program, crash, marked, own_frames, report

FOLDER = BUILD.parent / "musl"


@pytest.fixture(scope="module")
def library():
    """Built as the manual says. Debian's musl-gcc does not look where the kernel's headers are."""
    need("musl-gcc")
    headers = FOLDER / "kernel"
    headers.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (FOLDER / "build.ninja").exists():
            for name in ("linux", "asm-generic", f"{platform.machine()}-linux-gnu/asm"):
                run("ln", "-sf", Path("/usr/include") / name, headers)
            options = ["-Dtool=false", "-Dexamples=false", "-Dwerror=true", "-Doptimization=1"]
            compiler = {"CC": "musl-gcc", "CFLAGS": f"-isystem {headers}"}
            run("meson", "setup", FOLDER, ROOT, *options, env=compiler)
        run("ninja", "-C", FOLDER, timeout=280)
    return FOLDER / "src/record"


def build(output, source, library, linking):
    static = linking == "static"
    flags = [
        "-O2",
        "-Wl,--build-id,--eh-frame-hdr",
        "-static" if static else f"-Wl,-rpath,{library}",
    ]
    name = "liblastlap.a" if static else "liblastlap.so"
    return compile_program(output, source, *flags, compiler="musl-gcc", library=library / name)


@pytest.mark.parametrize("linking", ["static", "shared"])
def test_a_program_records_crashes_forks_and_is_recovered(tmp_path, library, linking):
    program = build(tmp_path / "p", Path(__file__).with_name("portable.c"), library, linking)
    dump = crash("crash", program=program)
    facts = report(dump)
    assert facts["where"]["function"] == "fail" and facts["cause"]["diagnosis"] == "null_pointer"
    assert len(facts["threads"]) == 2 and all(thread["stack"] for thread in facts["threads"])
    (packet,) = events("-e", "packet", dump)
    assert packet["fields"]["frame"]["bytes"] == b"the frame".hex()
    assert packet["fields"]["stack"][0]["function"] == "main"
    assert events("-e", "tick", dump)[-1]["fields"] == {"n": 99999}

    assert report(crash("overflow", program=program))["cause"]["diagnosis"] == "stack_overflow"
    assert [e["fields"] for e in events("-e", "tick", crash("fork", program=program))] == [{"n": 1}]

    run(program, "kill", status=-signal.SIGKILL)
    lastlap("recover")
    assert len(dumps()) == 4 and events("-e", "packet", dumps()[-1])


def test_stacks_are_exact_and_a_live_process_is_snapshotted(tmp_path, library):
    program = build(tmp_path / "crasher", CRASHER, library, "static")
    thread = report(crash("null", program=program))["threads"][0]
    names = ["poke", "store", "handle", "null", "main"]
    assert own_frames(thread) == [(name, marked(name)) for name in names]

    program = build(tmp_path / "p", Path(__file__).with_name("portable.c"), library, "shared")
    with subprocess.Popen([program, "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as live:
        live.stdout.readline()
        lastlap("snapshot", live.pid)
    assert events("-e", "packet", dumps()[-1])[0]["fields"]["frame"]["state"] == "intact"
