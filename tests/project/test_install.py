"""lastlap as a user has it: installed outside the checkout."""

import os
import re
import shutil
import signal

import pytest

from support import BUILD, ROOT, dumps, need, run


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "stage")
    (tool,) = (tmp_path / "stage").rglob("bin/lastlap")
    root = tool.parents[1].rename(tmp_path / "prefix")
    for description in root.glob("lib/pkgconfig/*.pc"):
        description.write_text(re.sub("^prefix=.*", f"prefix={root}", description.read_text()))
    for example in ("demo", "cmake", "meson"):
        shutil.copytree(ROOT / "examples" / example, tmp_path / example)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(root / "lib/pkgconfig"))
    monkeypatch.delenv("LASTLAP_PRELOAD", raising=False)
    return root


BUILDS = {
    "cc": "mkdir build; cc -g demo/*.c $(pkg-config --cflags --libs lastlap) -o build/flowmeter",
    "cmake": "cmake -S cmake -B build -DCMAKE_PREFIX_PATH=$PWD/prefix && cmake --build build",
    "meson": "meson setup build meson && ninja -C build",
}


@pytest.mark.parametrize("system", BUILDS)
def test_the_demo_builds_crashes_and_is_reported(prefix, tmp_path, system):
    need(system)
    run("sh", "-c", BUILDS[system], cwd=tmp_path)
    libraries = {"LD_LIBRARY_PATH": prefix / "lib"}
    run("build/flowmeter", cwd=tmp_path, env=libraries, status=-signal.SIGSEGV)
    assert "decode_udp" in run(prefix / "bin/lastlap", "report").stdout


def test_a_reader_of_kernel_events_loads_under_5_mb(prefix, tmp_path):
    command = "cc $0 $(pkg-config --cflags --libs lastlap-kernel) -o births"
    run("sh", "-c", command, ROOT / "examples/kernel/births.c", cwd=tmp_path)
    listed = run("ldd", "-r", tmp_path / "births", env={"LD_LIBRARY_PATH": prefix / "lib"})
    libraries = re.findall(r"(/\S+) \(0x", listed.stdout)
    assert "undefined" not in listed.stdout and any("lastlap-kernel" in path for path in libraries)
    assert sum(map(os.path.getsize, libraries)) < 5_000_000


def test_cmake_names_a_component_that_is_missing(prefix, tmp_path):
    need("cmake")
    (prefix / "lib/liblastlap-read.so").unlink()
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(p C)\n"
        "find_package(lastlap REQUIRED static)\nfind_package(lastlap REQUIRED read)\n"
    )
    result = run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, status=1)
    assert "CMakeLists.txt:4" in result.stderr and 'without "read"' in result.stderr


@pytest.mark.parametrize("folder", ["moved", "a path with spaces"])
def test_run_finds_its_preload_wherever_the_tree_is(prefix, tmp_path, folder):
    tool = prefix.rename(tmp_path / folder) / "bin/lastlap"
    run(tool, "run", "sh", "-c", "kill -SEGV $$", cwd=tmp_path, status=-signal.SIGSEGV)
    assert len(dumps()) == 1


def test_every_command_has_a_clean_man_page_with_all_its_options(prefix):
    need("man")
    tool = prefix / "bin/lastlap"
    names = re.findall(r"^  (\w+(?: packets| flow)?) ", run(tool, "--help").stdout, re.MULTILINE)
    assert "run" in names
    for name in names:
        page = run(
            "man", "--warnings", "-M", prefix / "share/man", f"lastlap-{name}".replace(" ", "-")
        )
        assert page.stderr == ""
        words = run(tool, *name.split(), "--help").stdout.split()
        assert set(words) - {"Usage:", "Options:", "this"} <= set(page.stdout.split()) | {"show"}


@pytest.mark.parametrize(
    "line, offered",
    [
        ("sn", ["snapshot"]),
        ("hw f", ["flow"]),
        ("hw flow --js", ["--json"]),
        ("run --ha", ["--hang"]),
        ("run -- ls --ha", []),
        ("recover --core ''", []),
    ],
)
def test_completion(line, offered):
    script = f"""source "$0"; COMP_WORDS=(lastlap {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                 _lastlap lastlap; echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script, BUILD / "packaging/lastlap").stdout.split() == offered
