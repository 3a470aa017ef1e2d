"""The recorder's unwinder beside libgcc's, and on damaged stacks, for each way of building."""

import platform

import pytest

from support import ROOT, built, dumps, events, need, run

HERE = ROOT / "tests/unwind"
SOURCES = [HERE / "scenarios.c", HERE / "damage.c", *(ROOT / "src/record/unwind").glob("*.c")]
SOURCES += (ROOT / "src/arch").glob("*.c")
EVERYWHERE = """deep cut odd_frames nested_signals in_thread in_coroutine garbage_registers
    garbage_stacks shrunken_coroutine_stack call_to_nowhere small_signal_stack""".split()
KEEP = "-fno-omit-frame-pointer"
OMIT = "-fomit-frame-pointer"
SIGNED = "-mbranch-protection=standard"
BUILDS = {
    "gcc": ["gcc", OMIT],
    "gcc-chain": ["gcc", KEEP],
    "clang": ["clang", OMIT],
    "static": ["gcc", KEEP, "-static", "-DSTATIC"],
    "static-pie": ["gcc", OMIT, "-static-pie", "-DSTATIC"],
    "aarch64-gcc": ["aarch64-linux-gnu-gcc", OMIT, SIGNED],
    "aarch64-gcc-chain": ["aarch64-linux-gnu-gcc", KEEP, SIGNED],
    "aarch64-clang": ["clang", "--target=aarch64-linux-gnu", OMIT, SIGNED],
}


class Program:
    def __init__(self, folder, compiler):
        self.folder = folder
        self.compiler = [*compiler, "-O2", "-D_GNU_SOURCE"]
        self.emulator = []
        if "aarch64" in " ".join(compiler):
            need("aarch64-linux-gnu-gcc", "qemu-aarch64")
            self.emulator = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-E", "EMULATED=1"]
            self.emulator += ["-L", "/usr/aarch64-linux-gnu"]
        need(compiler[0])
        run(*self.compiler, "-I", ROOT / "src", *SOURCES, "-o", folder / "scenarios")

    def plugin(self, name, *flags):
        run(*self.compiler, "-shared", "-fPIC", *flags, HERE / "plugin.c", "-o", self.folder / name)
        return self.folder / name

    def run(self, *arguments, **options):
        return run(*self.emulator, self.folder / "scenarios", *arguments, **options)


@pytest.mark.parametrize("build", BUILDS)
def test_stacks_come_out_right_and_damage_causes_no_fault(build, tmp_path):
    flags = BUILDS[build]
    program = Program(tmp_path, flags)
    modes = ["tables", "chain"] if KEEP in flags else ["tables"]

    program.run("tables", "through_libc")
    for mode in modes:
        for scenario in EVERYWHERE:
            program.run(mode, scenario)
        # It overflows within a prologue, which clang 14 leaves undescribed on AArch64.
        if build != "aarch64-clang":
            program.run(mode, "stack_overflow")
        if not program.emulator:
            program.run(mode, "sampled")
        if not program.emulator and platform.machine() == "x86_64":
            program.run(mode, "single_stepped")
            # 77: a container's own seccomp filter rules out the strict mode.
            assert program.run(mode, "no_system_calls", status=None).returncode in (0, 77)
    if "-DSTATIC" in flags:
        return
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"]:
        plugins = [program.plugin(f"{size}.so", f"-DFRAME={size}", build_id) for size in (256, 384)]
        for mode in modes:
            program.run(mode, "reloaded_plugins", *plugins)
    if KEEP in flags:
        bare = program.plugin("bare.so", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
        program.run("tables", "plugin_without_tables", bare)


def test_an_old_c_library_crosses_plugins_by_their_frame_pointers(tmp_path):
    # On AArch64 the plugin's frame pointer does not tell where its caller's frame begins.
    caller = KEEP if platform.machine() == "aarch64" else OMIT
    program = Program(tmp_path, ["gcc", caller, "-DLAP_WITHOUT_DL_FIND_OBJECT"])
    program.run("tables", "through_libc")
    program.run("tables", "plugin_without_tables", program.plugin("plugin.so", KEEP))


@pytest.mark.parametrize("mode", ["tables", "chain"])
def test_a_tracepoint_has_whole_stacks_wherever_it_falls_in_its_ring(mode):
    run(built("tests/unwind/tracepoint"), mode)
    found = [event["fields"] for event in events(dumps()[0]) if event["name"] == "deep"]
    assert [fields["depth"] for fields in found] == list(range(0, 560, 7))
    base = len(found[0]["first"])
    for fields in found:
        assert len(fields["first"]) == len(fields["second"]) == min(base + fields["depth"], 512)
        assert fields["last"] == "end"
