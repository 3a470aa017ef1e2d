"""Symbols come by build-id or not at all, wherever the files have gone."""

import http.server
import platform
import re
import shutil
import threading
from pathlib import Path

import pytest

from support import built, need, run
from support.reports import compile_program, crash, functions, report, report_text

NAMES = ["poke", "store", "handle", "plain", "main"]


@pytest.fixture
def program(tmp_path):
    (tmp_path / "bin").mkdir()
    return Path(shutil.copy(built("tests/report/crasher"), tmp_path / "bin/server"))


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def split(program, debug):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug)
    run("strip", program)


def names(*arguments, **options):
    """The names of the frames that lie in the program."""
    facts = report(*arguments, **options)
    stack = [f for f in facts["threads"][0]["stack"] if f["module"] == facts["executable"]]
    return [frame["function"] for frame in stack][:5]


def test_a_stripped_binary_unwinds_but_has_no_names(program):
    run("strip", program)
    dump = crash("plain", program=program)
    assert names(dump) == [None] * 5
    text = report_text(dump)
    assert re.search(r"where +\?\? in server\+0x\w+\n", text) and build_id(program) in text


@pytest.mark.parametrize("place", [".build-id/{0:.2}/{1}.debug", "server.debug", "any/old/name"])
def test_a_debug_file_is_found_under_debug_dir(program, tmp_path, place):
    identity = build_id(program)
    split(program, tmp_path / "debug" / place.format(identity, identity[2:]))
    dump = crash("plain", program=program)
    assert names("--debug-dir", tmp_path / "bin", "--debug-dir", tmp_path / "debug", dump) == NAMES


def test_a_debug_link_is_followed(program):
    split(program, program.parent / ".debug/symbols")
    run("objcopy", f"--add-gnu-debuglink={program.parent}/.debug/symbols", program)
    assert names(crash("plain", program=program)) == NAMES


def test_a_sysroot_holds_binaries_and_their_debug_files(program, tmp_path):
    identity, root = build_id(program), tmp_path / "root"
    split(program, root / f"usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
    dump = crash("plain", program=program)
    moved = root / program.relative_to("/")
    moved.parent.mkdir(parents=True)
    program.rename(moved)
    assert set(names(dump)) == {None}
    assert names("--sysroot", root, dump) == NAMES


def test_a_replaced_binary_is_not_used(program, tmp_path):
    dump = crash("plain", program=program)
    program.rename(tmp_path / "old")
    shutil.copy(built("tests/report/typed"), program)
    assert set(names(dump)) == set(names("--debug-dir", program.parent, dump)) == {None}
    assert "the file is now another build" in report_text(dump)
    assert names("--debug-dir", tmp_path / "old", dump) == NAMES


def test_a_binary_without_a_build_id_is_trusted_until_it_is_touched(program):
    run("objcopy", "--remove-section=.note.gnu.build-id", program)
    dump = crash("plain", program=program)
    assert names(dump) == NAMES
    program.write_bytes(program.read_bytes())
    assert set(names(dump)) == {None}


def test_debuginfod_is_asked_when_it_is_configured(program, tmp_path):
    if "libdebuginfod.so.1" not in run("/sbin/ldconfig", "-p").stdout:
        pytest.skip("libdebuginfod is not installed")
    folder = tmp_path / "served/buildid" / build_id(program)
    split(program, folder / "debuginfo")
    dump = crash("plain", program=program)
    program.rename(folder / "executable")

    def handler(*request):
        return http.server.SimpleHTTPRequestHandler(*request, directory=tmp_path / "served")

    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": tmp_path / "cache",
            "no_proxy": "127.0.0.1",
        }
        found = names(dump, env=env)
        server.shutdown()
    assert found == NAMES


PLUGIN = """
#include <lastlap.h>
__attribute__((noinline)) static void NAME(void) { LAP_TRACE("plugin", LAP_BACKTRACE("stack")); }
void enter(void) { NAME(); __asm__(""); }
"""


def test_a_closed_library_and_the_next_at_its_address_keep_their_own_names(tmp_path):
    (tmp_path / "plugin.c").write_text(PLUGIN)
    paths = [
        compile_program(tmp_path / f"{name}.so", "-shared", "-fPIC", f"-DNAME={name}", "plugin.c")
        for name in ("alpha", "omega")
    ]
    facts = report(crash("plugins", *paths))
    assert facts["cause"]["diagnosis"] == "closed_library"
    assert functions(facts["threads"][0])[:2] == [None, "plugins"]
    assert facts["fault_place"] == "enter+0x0 in omega.so"
    starts = {module["start"] for module in facts["modules"] if not module["mapped"]}
    callers = [event["fields"]["stack"][0]["function"] for event in facts["threads"][0]["events"]]
    closed = [Path(module["path"]).name for module in facts["modules"] if not module["mapped"]]
    assert (callers, closed) == (["alpha", "omega"], ["alpha.so", "omega.so"])
    if len(starts) > 1:
        pytest.skip("the loader did not reuse the address")


RESOLVER = """
static void (*resolve(void))(void) { return *(void (*volatile *)(void))8; }
void bound_late(void) __attribute__((ifunc("resolve")));
"""
BINDER = """
#include <lastlap.h>
void bound_late(void);
__attribute__((noinline)) int caller(void) { bound_late(); return 1; }
int main(void) { return lap_start(0) + caller(); }
"""


def test_a_stack_goes_on_through_lazy_binding(tmp_path):
    (tmp_path / "late.c").write_text(RESOLVER)
    (tmp_path / "main.c").write_text(BINDER)
    run("cc", "-shared", "-fPIC", "late.c", "-o", "late.so", cwd=tmp_path)
    options = ["-O1", "-fomit-frame-pointer", "-Wl,-z,lazy", "main.c", tmp_path / "late.so"]
    thread = report(crash(program=compile_program(tmp_path / "main", *options)))["threads"][0]
    own = [name for name in functions(thread) if name in ("caller", "main", "_start")]
    assert own == ["caller", "main", "_start"]
    assert {frame["trust"] for frame in thread["stack"]} == {"exact"}


THROWER = """
#include <lastlap.h>
#include <vector>
namespace shop {
template <typename T> struct Shelf {
    std::vector<T> items;
    __attribute__((noinline)) T pick(int index) { return items.at(index) + 1; }
};
}
int main(int argc, char **)
{
    lap_start(nullptr);
    return shop::Shelf<int>().pick(argc) + 1;
}
"""


def test_an_uncaught_exception_is_traced_to_the_programs_own_demangled_frame(tmp_path):
    need("g++")
    (tmp_path / "shop.cpp").write_text(THROWER)
    facts = report(crash(program=compile_program(tmp_path / "shop", "shop.cpp", compiler="g++")))
    assert facts["cause"]["diagnosis"] == "exception"
    assert (facts["where"]["function"], facts["where"]["line"]) == ("shop::Shelf<int>::pick", 7)


def test_the_source_line_is_shown_unless_the_source_is_newer_than_the_build(tmp_path):
    source = tmp_path / "main.c"
    source.write_text("#include <lastlap.h>\nint main(void) {\n lap_start(0);\n\n*(int *)8 = 1;\n}")
    dump = crash(program=compile_program(tmp_path / "main", source))
    assert report(dump)["source_line"] == "*(int *)8 = 1;"
    source.write_text("\n" + source.read_text())
    assert report(dump)["source_line"] is None


@pytest.mark.parametrize("way", ["assertion", "in_handler"])
def test_the_programs_frames_are_found_past_a_libc_that_is_missing(program, tmp_path, way):
    libc = re.search(r"=> (\S+/libc\.so\.6)", run("ldd", program).stdout)[1]
    data = Path(libc).read_bytes().replace(bytes.fromhex(build_id(libc)), b"another libc's build")
    (tmp_path / "libc.so.6").write_bytes(data)
    dump = crash(way, program=program, env={"LD_LIBRARY_PATH": tmp_path})
    (tmp_path / "libc.so.6").unlink()
    stack = report(dump)["threads"][0]["stack"]
    (frame,) = [frame for frame in stack if frame["function"] == way]
    assert stack[stack.index(frame) + 1]["function"] == "main"
    assert frame["trust"] != "exact"
    assert "from here on" in report_text("--full", dump)
    # Debian's libc keeps frame pointers on AArch64, so no frame has to be searched for there.
    assert ("(probably)" in report_text(dump)) == (platform.machine() != "aarch64")


def test_a_static_programs_libc_is_told_from_its_own_code(tmp_path):
    source = "#include <assert.h>\n#include <lastlap.h>\nint main(void) { assert(lap_start(0)); }"
    (tmp_path / "main.c").write_text(source)
    facts = report(crash(program=compile_program(tmp_path / "main", "-static", "main.c")))
    assert (facts["where"]["function"], facts["cause"]["diagnosis"]) == ("main", "assertion")
    assert facts["threads"][0]["stack_end"] == "complete"
