"""Follows the tutorial: types its commands, makes its edits, and sees what it says one sees."""

from support import ROOT
from support.manual import assert_shows, blocks, shell_in


def edit(file, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] or "\n" for line in lines if line[0] != sign) for sign in "+-")
    source = file.read_text()
    assert source.count(old) == 1, diff
    file.write_text(source.replace(old, new))


def test_each_step_finds_its_bug_and_the_last_leaves_none(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with shell_in(tmp_path) as shell:
        for block in blocks(ROOT / "docs/tutorial.md", "sh", "console", "diff"):
            if block.language == "diff":
                edit(tmp_path / "bank/bank.c", block.text)
                continue
            for command, shown in block.commands():
                output = shell.type(command)
                assert_shows(output, shown)
    assert output == "bank: closed for the day\n"
