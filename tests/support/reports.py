"""Crashes tests/report/crasher.c, or a program compiled on the spot, and reads the report."""

import json
import re

from support import BUILD, ROOT, built, dumps, lastlap, run

CRASHER = ROOT / "tests/report/crasher.c"


def compile_program(output, *words, compiler="cc", library=BUILD / "src/record/liblastlap.a"):
    """Compiles and links against the static recorder."""
    options = ["-g", "-D_GNU_SOURCE", "-I", ROOT / "include", "-pthread"]
    run(compiler, *options, *words, library, "-o", output, cwd=output.parent)
    return output


def crash(*arguments, program=None, **options):
    """Runs the program, however it ends, and returns the one dump that it adds."""
    before = set(dumps())
    run(program or built("tests/report/crasher"), *arguments, status=None, **options)
    (dump,) = set(dumps()) - before
    return dump


def report(*arguments, **options):
    return json.loads(lastlap("report", "--json", *arguments, **options).stdout)


def report_text(*arguments, **options):
    return lastlap("report", *arguments, **options).stdout


def marked(mark):
    """The number of the line of crasher.c that has this mark."""
    lines = CRASHER.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(rf"mark: {mark} \*/", line))


def functions(thread):
    return [frame["function"] for frame in thread["stack"]]


def own_frames(thread):
    """The (function, line) of each frame in crasher.c."""
    frames = [frame for frame in thread["stack"] if str(frame["file"]).endswith("/crasher.c")]
    return [(frame["function"], frame["line"]) for frame in frames]
