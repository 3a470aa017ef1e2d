"""Tiny libraries with a jump table, a cold part, a landing pad and tail calls."""

import shutil

from support import run

SOURCE = """
long other(long);
__attribute__((cold)) void rare(long);
struct Guard { ~Guard() { other(0); } };
long guarded(long x) { Guard guard; return other(x); }
long cold(long x) { if (other(x)) rare(x); return other(x) + 1; }
long by_pointer(long (**f)(long)) { return (*f)(1); }
long choose(long x) {
    switch (x) {
    case 0: return other(5);
    case 1: x = other(x);
    case 2: return x * 7;
    case 3: return guarded(2) + 1;
    case 4: return -x;
    default: return 0;
    }
}
"""

BUILDS = {
    "optimised": ["g++", "-O2"],
    "plain": ["g++", "-O0"],
    "aarch64": ["clang++", "-O2", "--target=aarch64-linux-gnu", "-fuse-ld=lld"],
}


def make(folder):
    small = ["-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=16"]
    small += ["-Wl,-z,norelro"]
    for name, command in BUILDS.items():
        if shutil.which(command[0]) and shutil.which("ld.lld"):
            run(*command, "-xc++", "-", *small, "-o", folder / name, input=SOURCE)
