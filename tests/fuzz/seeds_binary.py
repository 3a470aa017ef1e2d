"""Tiny libraries with inlined calls, mangled names and a struct of 64 bytes."""

import shutil

from support import run

SOURCE = """
struct base { short id; };
struct sample {
    struct base base;
    enum { A = -1, B } kind;
    int low : 3;
    unsigned high : 9;
    union { float ratio; unsigned char raw[4]; };
    char name[8];
    int grid[2][3];
    double cost;
    struct sample *next;
};
static inline int inner(struct sample *s, int (*call)(int)) { return call(s->low) + s->high; }
__attribute__((noinline)) static int jump(int (*call)(int)) { return call(1); }
__attribute__((noinline)) static int hop(int (*call)(int)) { return jump(call); }
int outer(struct sample *s, int (*call)(int)) {
    volatile char room[s->kind + 2];
    room[0] = inner(s, call);
    return room[0] + hop(call) + inner(s->next, call);
}
"""

BUILDS = {
    "dwarf5": ["gcc", "-xc"],
    "dwarf2": ["gcc", "-xc", "-gdwarf-2", "-fno-asynchronous-unwind-tables"],
    "cpp": ["g++", "-xc++"],
    "clang": ["clang", "-xc"],
    "aarch64": ["aarch64-linux-gnu-gcc", "-xc"],
}


def make(folder):
    small = ["-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=16"]
    small += ["-Wl,-z,norelro"]
    for name, command in BUILDS.items():
        if shutil.which(command[0]):
            run(*command, "-", "-O2", "-g", *small, "-o", folder / name, input=SOURCE)
