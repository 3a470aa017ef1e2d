"""Runs each shell example in a folder that has the programs, dumps and traces that it names."""

import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from kernel import datfile
from support import BUILD, ROOT, built, dumps, events, need, perf_data, run
from support.manual import PAGES, assert_shows, blocks, shell_in
from support.recorded import need_to_attach, running, wait_until
from support.stepped import Stepped

PEERS = {"age", "gdb", "jq", "objcopy", "perf", "redis-server", "tshark"}

# A reader types no faster than the server starts and dies, and does not mind losing the connection.
REDIS_CLI = """redis-cli() {
    until command redis-cli -s redis.sock ping; do kill -0 $! || return; sleep 0.05; done
    command redis-cli "$@"
    wait
}"""


def crash_server():
    run(built("tests/manual/server"), status=None)
    return dumps()[-1]


def copy_of_a_dump(path):
    shutil.copytree(crash_server(), path)


def folder_of_dumps(path):
    copy_of_a_dump(path / "server")


def foreign_trace(path):
    shutil.copytree(ROOT / "examples/read/trace", path)


def copy_of_the_server(path):
    shutil.copy(built("tests/manual/server"), path)


def hardware_trace(path):
    if not (BUILD / "tests/hw/pt_record").exists():
        pytest.skip("the Intel PT test tool needs x86-64 and libipt")
    folder = path.with_name("stepped")
    folder.mkdir()
    run(built("tests/hw/pt_record"), "-s", "-p", 128, folder, built("tests/hw/workload"), "crash")
    path.write_bytes(perf_data.as_file(Stepped(folder).per_thread(), perf_data.TSC))


def script(path, text):
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


# The files that an example may name, and how each is made.
FILES = {
    "server": copy_of_the_server,
    "DUMP": copy_of_a_dump,
    "incoming": folder_of_dumps,
    ".local/state/lastlap": folder_of_dumps,
    "lttng-traces/session": foreign_trace,
    "dpdk-traces": foreign_trace,
    "trace.dat": lambda path: datfile.sample().write(path),
    "perf.data": hardware_trace,
    "start-all": lambda path: script(path, f"exec '{built('tests/manual/server')}'"),
    "upload": lambda path: script(path, 'ls "${@: -1}/metadata"'),
    "server.probes": lambda path: path.write_text("parse { str($buf) }\nhandle { $request }\n"),
    "values.c": lambda path: path.write_text(blocks(ROOT / "docs/library.md", "c")[0].text),
    "examples": lambda path: path.symlink_to(ROOT / "examples"),
}


def example(page, block):
    marks = []
    if block.mark.startswith("not run: "):
        marks = pytest.mark.skip(block.mark.removeprefix("not run: "))
    elif block.mark == "long":
        marks = pytest.mark.long
    return pytest.param(block, id=f"{page.name}:{block.line}", marks=marks)


EXAMPLES = [
    example(page, block)
    for page in PAGES
    if page.name != "tutorial.md"
    for block in blocks(page, "sh", "console")
]


def start_server(stack):
    need_to_attach()
    server = stack.enter_context(running(built("tests/manual/server"), "wait"))
    assert server.stdout.readline() == "ready\n"
    wait_until(lambda: "(server) S " in Path(f"/proc/{server.pid}/stat").read_text())
    return server.pid


def prepare(text, folder, stack):
    """Makes what the commands name. Returns the real values of their made-up pid and address."""
    real = {}
    need(*PEERS.intersection(text.split()))
    for name, make in FILES.items():
        if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text):
            make(folder / name)
    if "lastlap report" in text and "lastlap run" not in text and not dumps():
        crash_server()
    if "4242" in text:
        real["4242"] = str(start_server(stack))
    if address := re.search(r"follow (0x\w+)", text):
        real[address[1]] = events("-e", "net.rx", folder / "DUMP")[0]["fields"]["mbuf"]
    return real


@pytest.mark.parametrize("block", EXAMPLES)
def test_an_example_works_and_prints_what_the_manual_shows(block, tmp_path):
    commands = block.commands()
    assert not commands[-1][0].endswith("&"), "nothing would see this command fail"
    with ExitStack() as stack:
        real = prepare("\n".join(command for command, _ in commands), tmp_path, stack)
        shell = stack.enter_context(shell_in(tmp_path))
        shell.type(REDIS_CLI)
        for command, shown in commands:
            output = shell.type(re.sub(r"\w+", lambda word: real.get(word[0], word[0]), command))
            assert_shows(output, shown)
            if re.match(r"lastlap (print|follow)", command):
                assert re.search(r"^(?!lastlap: ).", output, re.M), f"{command} shows nothing"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_hides_in_a_block_of_another_language(page):
    assert [block.line for block in blocks(page, "", "text") if block.text.startswith("$ ")] == []


def test_a_line_that_is_missing_changed_or_out_of_order_is_noticed():
    output = "at 0x10 by thread 7, 3 us ago\nsum=737\n"
    assert_shows(output, ["at 0x7f00   by thread 4243, 1.5 ms ago", "sum=737"])
    for shown in (["sum=738"], ["sum=73"], ["sum=737", "at ..."]):
        with pytest.raises(AssertionError):
            assert_shows(output, shown)
