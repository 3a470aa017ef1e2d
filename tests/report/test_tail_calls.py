"""Functions that ended in a jump are back in the stack, where DWARF leaves no doubt."""

import pytest

from support import need
from support.reports import compile_program, crash, report

MAIN = """#include <lastlap.h>
#include <string.h>
#define APART __attribute__((noinline))
int *volatile target;
void elsewhere(void), (*volatile pointer)(void);
APART void fail(void) { *target = 1; }
APART void harmless(void) { pointer = 0; }
APART static void second(int way) { if (way) fail(); else harmless(); }
APART static void first(int way) { pointer = 0; second(way); }
APART void left(void) { pointer = left; fail(); }
APART void right(void) { pointer = right; fail(); }
APART static void either(int way) { if (way == 'e') left(); else right(); }
APART static void copy(int size) { memcpy(target, "", size); }
int main(int argc, char **argv) {
    int way = *argv[argc - 1];
    lap_start(0);
    if (way == 'f') first(argc);
    if (way == 'e' || way == 'E') either(way);
    if (way == 'c') copy(argc);
    if (way == 'o') elsewhere();
    if (way == 'p') pointer = left, pointer();
    return argc;
}
"""

STACKS = {
    "first": [("fail", 6), ("second", 8), ("first", 9), ("main", 17)],
    "either": [("fail", 6), ("either", None), ("main", 18)],
    "copy": [("copy", 13), ("main", 19)],
    "other file": [("fail", 6), ("elsewhere", 2), ("main", 20)],
    "pointer": [("fail", 6), ("main", 21)],
}


@pytest.mark.parametrize("compiler, dwarf", [("gcc", 5), ("gcc", 4), ("clang", 5)])
def test_tail_calls_are_restored_and_never_guessed(tmp_path, compiler, dwarf):
    need(compiler)
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "other.c").write_text("void fail(void);\nvoid elsewhere(void) { fail(); }")
    words = ["-O2", "-w", "-fno-builtin", f"-gdwarf-{dwarf}", "main.c", "other.c"]
    program = compile_program(tmp_path / "main", *words, compiler=compiler)
    for way, expected in STACKS.items():
        stack = report(crash(way, program=program))["threads"][0]["stack"]
        own = [frame for frame in stack if frame["module"] == str(program)][:-1]
        assert [(frame["function"], frame["line"]) for frame in own] == expected
        assert own[-2]["tail_call"] == (way != "pointer")
