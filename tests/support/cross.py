"""The recorder, built for AArch64 and run under qemu-user."""

import fcntl
import platform

import pytest

from support import BUILD, ROOT, need, run

SYSROOT = "/usr/aarch64-linux-gnu"
COMPILER = "aarch64-linux-gnu-gcc"
EMULATOR = ["qemu-aarch64", "-L", SYSROOT]


def cross_recorder():
    """The static library, built as a user would, once for all the workers."""
    if platform.machine() == "aarch64":
        pytest.skip("this machine is an AArch64 itself")
    need(COMPILER, EMULATOR[0])
    folder = BUILD.parent / "aarch64"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "build.ninja").exists():
            options = ["--cross-file", ROOT / "packaging/aarch64.ini", "-Dtool=false"]
            run("meson", "setup", folder, ROOT, *options, "-Dexamples=false", "-Dwerror=true")
        run("ninja", "-C", folder, timeout=280)
    return folder / "src/record/liblastlap.a"
