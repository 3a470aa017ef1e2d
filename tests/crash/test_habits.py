"""The program cannot tell: with lastlap and without, it prints the same and ends the same way.

To try another way of recording, add its options to RUN_OPTIONS. LASTLAP_HABITS_OPTIONS adds one for
a single run: LASTLAP_HABITS_OPTIONS="--calls '*'" make test ONLY=tests/crash/test_habits.py
"""

import functools
import os
import shlex
import sys

import pytest

from support import PLAIN_TOOL, built, dumps, need, run

RUN_OPTIONS = ["", "--record all"]
RUN_OPTIONS += filter(None, [os.environ.get("LASTLAP_HABITS_OPTIONS")])

# Those that hold as well for a program that calls lap_start(), and so expects to find its handler.
LINKED_HABITS = [
    "blocks_everything",
    "faults_while_blocking all",
    "is_sent_what_it_blocks",
    "jumps_out_of_its_handler",
    "chooses_a_stack none",
    "chooses_a_stack unused",
    "chooses_a_stack used",
    "aborts_on_a_small_stack",
    "overflows_under_a_handler",
    "changes_the_context",
    "takes_backtraces",
    "waits_for_signals sigwait",
    "waits_for_signals signalfd",
    "waits_for_signals pause",
    "starts_programs",
    "resets_handlers_after_vfork",
    "survives_sigabrt_but_not_abort handled",
    "survives_sigabrt_but_not_abort ignored",
    "counts_descriptors_and_limits",
    "cancels_a_thread",
    "reads_its_signal_stack",
]
HABITS = LINKED_HABITS + [
    "reads_its_actions",
    "faults_while_blocking one",
    "looks_at_the_handlers_mask",
]
STOCK_PROGRAMS = {
    "shell": ["sh", "-c", "yes | head -1; (exit 3); echo $?; trap 'echo hup' HUP; kill -HUP $$"],
    "python": [
        sys.executable,
        "-c",
        "import faulthandler, signal, subprocess\n"
        "print(signal.getsignal(11), signal.pthread_sigmask(0, signal.valid_signals()))\n"
        "faulthandler.enable()\n"
        "print(subprocess.check_output(['env', '-i', 'grep', 'Sig[BIC]', '/proc/self/status']))\n"
        "print(signal.pthread_sigmask(0, []), flush=True)\n"
        "faulthandler._read_null()",
    ],
}


def outcome(*command):
    result = run(*command, status=None, timeout=60)
    assert result.returncode != 70, result.stderr
    return result.stdout, result.returncode


@functools.cache
def bare(habit):
    return outcome(built("tests/crash/habits"), *habit.split())


def check(recorded, expected):
    """A dump is left if, and only if, the program died of a signal."""
    assert recorded == expected
    assert len(dumps()) == (expected[1] < 0)


@pytest.mark.parametrize("options", RUN_OPTIONS)
@pytest.mark.parametrize("habit", HABITS)
def test_under_run(habit, options):
    command = [PLAIN_TOOL, "run", *shlex.split(options), "--", built("tests/crash/habits")]
    check(outcome(*command, *habit.split()), bare(habit))


@pytest.mark.parametrize("habit", LINKED_HABITS)
def test_linked(habit):
    check(outcome(built("tests/crash/habits_linked"), *habit.split()), bare(habit))


@pytest.mark.parametrize("options", RUN_OPTIONS)
@pytest.mark.parametrize("name", STOCK_PROGRAMS)
def test_stock_programs(name, options):
    command = STOCK_PROGRAMS[name]
    check(outcome(PLAIN_TOOL, "run", *shlex.split(options), "--", *command), outcome(*command))


@pytest.mark.parametrize("compiler", ["musl-gcc", "cc -static", "cc -m32"])
def test_a_script_may_start_a_program_that_cannot_be_preloaded(tmp_path, compiler):
    need(compiler.split()[0])
    (tmp_path / "hello.c").write_text(
        'int puts(const char *); int main() { return puts("hi") < 0; }'
    )
    command = [*compiler.split(), tmp_path / "hello.c", "-o", tmp_path / "hello"]
    if run(*command, status=None).returncode:
        pytest.skip(f"{compiler} cannot link a program here")
    result = run(PLAIN_TOOL, "run", "sh", "-c", f"{tmp_path}/hello; {tmp_path}/hello")
    assert (result.stdout, result.stderr) == ("hi\nhi\n", "")
