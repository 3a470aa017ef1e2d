"""The program under test, on this processor and on an emulated AArch64."""

import fcntl
import platform

import pytest

from support import BUILD, ROOT, built, need, run
from support.recording import Subject

HERE = ROOT / "tests/record"
SOURCES = ["company.c", "crashes.c", "events.c", "extras.c", "references.c", "subject.c"]


def cross_build():
    """Builds the recorder as a user would, once for all the workers."""
    folder = BUILD.parent / "aarch64"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "build.ninja").exists():
            options = ["--cross-file", ROOT / "packaging/aarch64.ini", "-Dtool=false"]
            run("meson", "setup", folder, ROOT, *options, "-Dexamples=false", "-Dwerror=true")
        run("ninja", "-C", folder, timeout=280)
        library, program = folder / "src/record/liblastlap.a", folder / "subject"
        inputs = [*(HERE / name for name in SOURCES), library]
        if not program.exists() or any(p.stat().st_mtime > program.stat().st_mtime for p in inputs):
            flags = ["-g", "-O2", "-D_GNU_SOURCE", "-I", ROOT / "include"]
            run("aarch64-linux-gnu-gcc", *flags, *inputs, "-o", program)
    return program


@pytest.fixture(scope="session")
def native():
    return Subject([built("tests/record/subject")])


@pytest.fixture(scope="session", params=["native", "aarch64"])
def subject(request, native):
    """For the tests that qemu-user can run; the others take `native`."""
    if request.param == "native":
        return native
    if platform.machine() == "aarch64":
        pytest.skip("this machine is an AArch64 itself")
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    return Subject(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", cross_build()], emulated=True)
