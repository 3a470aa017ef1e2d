"""doctor says what works, and how to mend what does not."""

import os
import re
import shutil

import pytest

from supervise.subjects import DENY, arenas
from support import PLAIN_TOOL, lastlap, run


def verdicts(result):
    return {
        name: word for word, name in re.findall(r"^(\w+) +(\S+(?: \S+)?)  ", result.stdout, re.M)
    }


def test_a_healthy_machine_passes_and_nothing_is_left():
    found = verdicts(lastlap("doctor"))
    assert [found[name] for name in ("dump folder", "crash dump", "recover", "run --hang")] == [
        "ok"
    ] * 4
    assert (os.listdir(os.environ["LASTLAP_DIR"]), arenas()) == ([], [])


@pytest.mark.parametrize(
    "variable, value, failures",
    [
        ("LASTLAP_DIR", "/dev/null/x", {"dump folder"}),
        ("LASTLAP_ARENA_DIR", "/dev/null/x", {"arena folder", "recover"}),
        ("LASTLAP_HANDLER", "0", {"crash dump"}),
    ],
)
def test_a_fault_is_named_with_its_remedy(variable, value, failures):
    result = lastlap("doctor", env={variable: value}, status=1)
    assert {name for name, word in verdicts(result).items() if word == "FAIL"} == failures
    assert re.search(r"^FAIL.*\n +mend: .*LASTLAP_", result.stdout, re.M) and not arenas()


def test_denied_ptrace_is_a_limit_and_no_failure():
    found = verdicts(run(DENY, PLAIN_TOOL, "doctor"))
    assert (found["run --hang"], found["crash dump"]) == ("no", "ok")


def test_a_program_without_its_preload_says_so(tmp_path):
    tool, nowhere = shutil.copy(PLAIN_TOOL, tmp_path), {"LASTLAP_BUILD_DIR": tmp_path}
    assert verdicts(run(tool, "doctor", env=nowhere, status=1))["recorder"] == "FAIL"
    assert "liblastlap-preload.so" in run(tool, "run", "true", env=nowhere, status=125).stderr
