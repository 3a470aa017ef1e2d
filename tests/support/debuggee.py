"""Starts and drives tests/remote/debuggee."""

import contextlib
import re
import subprocess
from pathlib import Path

from support import built, run

AT_ENTRY = 9


class Debuggee(subprocess.Popen):
    def tell(self, command):
        self.stdin.write(command)
        self.stdin.flush()

    def answer(self):
        return self.stdout.readline().strip()

    def ask(self, command):
        self.tell(command)
        return self.answer()

    def shell_to_tell(self, commands):
        """For a debugger's script, to run once the process is stopped."""
        return f"sh -c 'printf {commands} > /proc/{self.pid}/fd/0'"

    def threads(self):
        return sorted(int(path.name) for path in Path(f"/proc/{self.pid}/task").iterdir())

    def tracer(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"TracerPid:\s*(\d+)", status)[1])

    def address(self, client, name):
        """Of one of its symbols, by what the server says of where it is loaded."""
        lines = run("nm", "--defined-only", self.args[0]).stdout.splitlines()
        symbols = {line.split()[2]: int(line.split()[0], 16) for line in lines}
        return symbols[name] + client.auxiliary_vector()[AT_ENTRY] - symbols["_start"]


@contextlib.contextmanager
def debuggee():
    pipe = subprocess.PIPE
    with Debuggee([built("tests/remote/debuggee")], stdin=pipe, stdout=pipe, text=True) as process:
        try:
            assert process.answer() == "ready"
            yield process
        finally:
            process.kill()
