"""The manual's C examples run, its commands and links exist, and it names the whole interface."""

import re
import shlex

import pytest

from support import BUILD, ROOT, dumps, lastlap, run
from support.manual import PAGES, blocks

MANUAL = "".join(page.read_text() for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


PROGRAMS = {
    f"{page.name}-{number}": block.text
    for page in PAGES
    for number, block in enumerate(blocks(page, "c"))
    if "#include <lastlap.h>" in block.text
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_compiles_and_leaves_a_dump_with_its_events(name, tmp_path):
    (tmp_path / "main.c").write_text(PROGRAMS[name])
    strict = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include"]
    run("cc", *strict, "main.c", BUILD / "src/record/liblastlap.a", cwd=tmp_path)
    run(tmp_path / "a.out", cwd=tmp_path, status=None)
    (dump,) = dumps()
    shown = lastlap("print", dump).stdout
    traced = re.findall(
        r'(?:LAP_(?:TRACE|TRACE_EACH|NOTE|SPAN|PRINTF)\("|"event )([\w.]+)', PROGRAMS[name]
    )
    assert traced and all(f" {event} " in shown for event in traced)
    assert "lastlap.lost" not in shown


@each_page
def test_commands_and_their_options_exist(page):
    commands = re.findall(r"^  (\w+(?: packets| flow)?) ", lastlap("--help").stdout, re.M)
    text = "".join(block.text for block in blocks(page, "sh", "console")).replace("\\\n", " ")
    for line in re.findall(
        r"(?:^|\$ |sudo |[;|&] )lastlap ([^;|#\n']*(?:'.*?'[^;|#\n']*)*)", text, re.M
    ):
        (command,) = [name for name in commands if f"{line} ".startswith(f"{name} ")]
        known = re.findall(r"(?<![\w-])--?\w[\w-]*", lastlap(*command.split(), "--help").stdout)
        words = shlex.split(line.partition(" -- ")[0])
        used = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
        assert set(used) <= set(known), line


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, (target, anchor)


@pytest.mark.parametrize("header", ["lastlap.h", "lastlap/kernel.h", "lastlap/dpdk.h"])
def test_the_manual_names_every_public_function(header):
    text = (ROOT / "include" / header).read_text()
    names = re.findall(r"^LAP_API .*?\b(lap_\w*[a-z])\(", text, re.M)
    assert names and [name for name in names if name not in MANUAL] == []


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
