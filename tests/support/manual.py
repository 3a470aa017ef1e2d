"""The manual's blocks of code, and a shell that types them in as a reader would."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from support import BUILD, ROOT, TOOL

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# What differs from run to run in a command's output: "...", addresses, times, sizes, users and ids.
VARYING = re.compile(
    r"\.\.\.|0x[0-9a-f]+|[-+]?[\d.]+ (?:ns|us|ms|s)\b|\d{4}-\d\d-\d\d[T ][\d:.]+Z?|[\d.]+M\b"
    r"|www-data|\b4242\b|(?:(?<=thread )|(?<=pid )|(?<=process )|(?<=fd[ =]))\d+"
)

PRELUDE = """
set -o pipefail
ulimit -c 0
gdb() { command gdb -nx -batch "$@"; }
ssh() { echo 'an example may not leave this machine'; return 1; }
sudo() { echo 'an example may not ask for privilege'; return 1; }
"""


@dataclass
class Block:
    language: str
    text: str
    line: int
    mark: str  # The comment just above it, which readers do not see.

    def commands(self):
        """Each command, with the lines that the manual shows as its output."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "sh":
            return [(line, []) for line in lines if line.strip()]
        found = []
        for line in lines:
            if line.startswith("$ "):
                found.append((line[2:], []))
            elif line.strip() not in ("", "..."):
                found[-1][1].append(line)
        return found


def blocks(page, *languages):
    text = page.read_text()
    found = re.finditer(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", text, re.M | re.S)
    return [
        Block(match[2], match[3], text.count("\n", 0, match.start(3)), match[1] or "")
        for match in found
        if match[2] in languages
    ]


def assert_shows(output, shown):
    """The lines that the manual shows are all in the output, in that order."""
    remaining = (" ".join(line.split()) for line in output.splitlines())
    for line in shown:
        pattern = ".+".join(map(re.escape, VARYING.split(" ".join(line.split()))))
        assert any(
            re.fullmatch(pattern, real) for real in remaining
        ), f"{line}\nis not in\n{output}"


class Shell:
    def __init__(self, process, output):
        self.process, self.output = process, output

    def type(self, command):
        """Returns the output. A command may die of a signal, but only if that was dumped."""
        self.output.unlink(missing_ok=True)
        print(f"{{ {command}\n}} </dev/null &>'{self.output}'; echo $?", file=self.process.stdin)
        self.process.stdin.flush()
        status = int(self.process.stdout.readline())
        output = self.output.read_text(errors="replace")
        assert status == 0 or (status > 128 and "dump written" in output), f"{command}\n{output}"
        return output


@contextmanager
def shell_in(folder):
    """A bash for which lastlap seems installed, and whose home is the folder."""
    environment = {
        **os.environ,
        "HOME": str(folder),
        "PATH": f"{TOOL.parent}:{os.environ['PATH']}:{folder}",
        "PKG_CONFIG_PATH": str(BUILD / "meson-uninstalled"),
        "LD_RUN_PATH": f"{BUILD}/src:{BUILD}/src/record",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        "bash", cwd=folder, env=environment, start_new_session=True, **pipes
    ) as bash:
        try:
            shell = Shell(bash, folder / ".output")
            shell.type(PRELUDE)
            yield shell
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
