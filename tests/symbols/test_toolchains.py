"""Compilers, linkers and debug formats: each frame of a crash is compared with gdb's."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from support import BUILD, ROOT, need, run
from support.reports import compile_program, crash, report, report_text

SOURCE = Path(__file__).with_name("toolchains.c")
NAMES = ["poke", "inner", "outer", "main"]
GC = ["-ffunction-sections", "-Wl,--gc-sections"]

COMPILERS = ["gcc", "clang"]
LINKERS = ["bfd", "gold", "lld", "mold"]
FLAGS = {
    "plain": [],
    "O0": ["-O0"],
    "gc": GC,
    "gc-dwarf4": [*GC, "-gdwarf-4"],
    "fixed": ["-no-pie", "-fno-pie", *GC],
    "zlib": ["-Wl,--compress-debug-sections=zlib"],
    "dwo": ["-gsplit-dwarf", "-gdwarf-4"],
}

FRAMES = """python
import json
frames, frame = [], gdb.newest_frame()
while frame:
    frames.append([frame.name(), frame.find_sal().line or None])
    frame = frame.older()
print("frames", json.dumps(frames))
end
"""


def build(tmp_path, *flags, compiler="gcc", linker="bfd"):
    need(compiler, f"ld.{linker}", "gdb")
    library = BUILD / "src/record"
    run(compiler, "-c", "-O2", "-g", "-I", ROOT / "include", *flags, SOURCE, cwd=tmp_path)
    link = [f"-fuse-ld={linker}", "-Wl,--build-id", f"-L{library}", f"-Wl,-rpath,{library}"]
    run(compiler, "toolchains.o", *flags, *link, "-llastlap", "-o", "program", cwd=tmp_path)
    return tmp_path / "program"


def by_gdb(program):
    (program.parent / "frames.gdb").write_text(FRAMES)
    quick = ["-nx", "-batch", "-iex", "set auto-solib-add off", "-ex", "run", "-x", "frames.gdb"]
    shown = run("gdb", *quick, program, cwd=program.parent).stdout
    return json.loads(shown.rsplit("frames ", 1)[1])


def by_lastlap(dump):
    stack = report(dump)["threads"][0]["stack"]
    frames = [[frame["function"], frame["line"]] for frame in stack]
    return frames[: [name for name, _ in frames].index("main") + 1]


def combinations():
    """Every linker with every set of flags. The compilers take turns, and a long run has both."""
    for n, (linker, flags) in enumerate(itertools.product(LINKERS, FLAGS)):
        yield COMPILERS[n % 2], linker, flags
        yield pytest.param(COMPILERS[1 - n % 2], linker, flags, marks=pytest.mark.long)


@pytest.mark.parametrize("compiler, linker, flags", list(combinations()))
def test_every_frame_is_gdbs(tmp_path, compiler, linker, flags):
    program = build(tmp_path, *FLAGS[flags], compiler=compiler, linker=linker)
    frames = by_lastlap(crash(program=program))
    assert [name for name, _ in frames] == NAMES
    assert frames == by_gdb(program)


def test_zstd_sections_are_read(tmp_path):
    program = build(tmp_path, "-Wl,--compress-debug-sections=zstd")
    assert "ZSTD" in run("readelf", "-t", program).stdout
    frames = by_lastlap(crash(program=program))
    assert [name for name, _ in frames] == NAMES and frames == by_gdb(program)


def test_damaged_zstd_is_named_and_symbols_remain(tmp_path):
    program = build(tmp_path, "-Wl,--compress-debug-sections=zstd")
    program.write_bytes(program.read_bytes().replace(b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\x00"))
    dump = crash(program=program)
    assert by_lastlap(dump) == [[name, None] for name in NAMES[1:]]
    assert "its DWARF is damaged" in report_text(dump)


def test_mini_debug_info_gives_names(tmp_path):
    need("xz")
    program = build(tmp_path)
    script = """objcopy --only-keep-debug program mini && objcopy -g mini && xz mini &&
                strip program && objcopy --add-section .gnu_debugdata=mini.xz program"""
    run("sh", "-c", script, cwd=tmp_path)
    frames = by_lastlap(crash(program=program))
    assert frames == [[name, None] for name in NAMES[1:]] == by_gdb(program)


def test_a_dwp_file_is_read_or_named_as_the_cause(tmp_path):
    need("dwp")
    program = build(tmp_path, *FLAGS["dwo"])
    run("dwp", "-e", program, cwd=tmp_path)
    (tmp_path / "toolchains.dwo").unlink()
    dump = crash(program=program)
    if run("pkg-config", "--atleast-version=0.191", "libdw", status=None).returncode == 0:
        assert by_lastlap(dump) == by_gdb(program)
    else:
        assert ".dwp file was not read" in report_text(dump)
    (tmp_path / "program.dwp").unlink()
    assert ".dwo or .dwp file is missing" in report_text(dump)


MOVES_ITS_CODE = """#include <lastlap.h>
#include <string.h>
#include <sys/mman.h>
extern char %s[], etext[];
__attribute__((noinline)) int inner(void) { return *(volatile int *)8; }
int main(void) {
    char *start = (char *)((size_t)%s & -4096);
    size_t size = (etext - start + 4095) & -4096;
    char *copy = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(copy, start, size), size, PROT_READ | PROT_EXEC);
    mremap(copy, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, start);
    lap_start(0);
    return inner() + 1;
}"""


@pytest.mark.parametrize("first", ["_init", "__executable_start"])
def test_code_that_was_moved_to_anonymous_memory_keeps_its_module(tmp_path, first):
    (tmp_path / "moves.c").write_text(MOVES_ITS_CODE % (first, first))
    program = compile_program(tmp_path / "moves", "-O2", "moves.c")
    assert by_lastlap(crash(program=program)) == [["inner", 5], ["main", 13]]


def test_a_program_that_is_mapped_as_data_is_no_module(tmp_path):
    shutil.copy("/bin/true", tmp_path / "data")
    (tmp_path / "maps.c").write_text(
        """#include <fcntl.h>
        #include <lastlap.h>
        #include <sys/mman.h>
        int main(void) {
            lap_start(0);
            return *(char *)mmap(0, 4096, PROT_READ, MAP_PRIVATE, open("data", O_RDONLY), 0) = 1;
        }"""
    )
    dump = crash(program=compile_program(tmp_path / "maps", "maps.c"), cwd=tmp_path)
    assert b"/data\0" not in (dump / "process").read_bytes()


@pytest.mark.parametrize("fields", ["POOL, IOVA, LEN, CALLBACK", "LEN, CALLBACK", "CALLBACK, LEN"])
def test_a_function_beside_a_length_is_no_buffer(tmp_path, fields):
    (tmp_path / "clue.c").write_text(
        """#include <lastlap.h>
        #define POOL LAP_PTR("vaddr", &pool)
        #define IOVA LAP_U64("iova", 1)
        #define LEN LAP_U64("len", 64)
        #define CALLBACK LAP_PTR("free_cb", main)
        char pool;
        int main(void) {
            lap_start(0);
            LAP_TRACE("populate", %s);
            return *((volatile char *)main + 8) = 1;
        }"""
        % fields
    )
    text = report_text("--full", crash(program=compile_program(tmp_path / "clue", "clue.c")))
    assert "free_cb=" in text and "-byte buffer" not in text
