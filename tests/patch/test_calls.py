"""`run --calls`: the events that it records, on functions of every shape and habit."""

import bisect
import json
import os
import platform
import re
import signal
import subprocess
import sys

import pytest

from support import ROOT, TOOL, dumps, events, lastlap, need, run
from support.calls import calls_in, run_calls, subject

SHAPES = [
    f"shapes-{c}-{k}" for c in ("gcc", "clang") for k in ("optimised", "unoptimised", "fixed")
]


def stepped_calls(program):
    """The calls of the shape_* functions, worked out from each instruction that really ran."""
    need("nm")
    result = run(subject("stepper"), program, "stop", status=None)
    if result.returncode == 77:
        pytest.skip("ptrace is not allowed")
    mapping, *steps = result.stderr.splitlines()
    bias = 0 if "fixed" in program.name else int(mapping.split("-")[0], 16)
    rows = [row.split() for row in run("nm", "-nS", program).stdout.splitlines()]
    parts = [(int(r[0], 16) + bias, int(r[1], 16), r[3]) for r in rows if len(r) == 4]
    found, stack = [], []
    for pc, sp in ((int(word, 16) for word in step.split()) for step in steps):
        start, size, name = parts[bisect.bisect(parts, (pc + 1,)) - 1]
        owner = name.removesuffix(".cold") if 0 <= pc - start < size else ""
        is_entry = pc == start and name == owner and name.startswith("shape_")
        has_left = stack and (sp > stack[-1][0] or (sp == stack[-1][0] and owner != stack[-1][1]))
        # A direct tail call is part of its caller's span.
        if has_left and not (is_entry and stack[-1][1] != "shape_tail_by_pointer"):
            frame = stack[-1][0]
            while stack and stack[-1][0] == frame:
                found.append("-" + stack.pop()[1])
        if is_entry and stack[-1:] != [(sp, name)]:
            stack.append((sp, name))
            found.append("+" + name)
    return found, result.stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the oracle knows pushing calls only")
@pytest.mark.parametrize("name", SHAPES)
def test_calls_of_a_stripped_program_agree_with_single_stepping(name, tmp_path):
    need("strip")
    right, output = stepped_calls(subject(name))
    run("strip", subject(name), "-o", tmp_path / "stripped")
    result = run_calls("shape_*", tmp_path / "stripped")
    assert result.stdout == output
    assert "warning" not in result.stderr
    assert len(right) > 250
    assert calls_in() == right


def test_functions_without_easy_room_get_jumps_traps_or_a_reason():
    result = run_calls("cramped_*", subject("cramped"))
    assert "leaves out 3 of 9 functions (cramped_trap, cramped_computed, cramped_data)" in (
        result.stderr
    )
    shared = ["+cramped_shared_return", "-cramped_shared_return"]
    tail = ["+cramped_conditional_tail", "-cramped_conditional_tail"]
    assert calls_in() == (
        shared * 4
        + ["+cramped_loop", "-cramped_loop"] * 4
        + ["+cramped_flags", "+cramped_carry", "-cramped_carry", "-cramped_flags"] * 4
        + tail
        + [tail[0], *shared, tail[1]] * 3
        + ["+cramped_call_first", "-cramped_call_first"] * 4
        + shared * 4
    )


def test_a_function_that_is_named_exactly_may_take_a_trap():
    result = run_calls("cramped_trap,cramped_computed,cramped_data", subject("cramped"))
    assert "cramped_trap has no room for a jump, so it gets a trap" in result.stderr
    assert "cannot hook cramped_data: its code holds data" in result.stderr
    assert calls_in() == [
        sign + name for name in ["cramped_trap"] * 4 + ["cramped_computed"] * 4 for sign in "+-"
    ]


def habit(name, *arguments, globs="habit_*,shop::*", **options):
    return run_calls(globs, subject("habits"), "habit_" + name, *arguments, **options)


def report():
    return json.loads(lastlap("report", "--json", dumps()[-1]).stdout)


def tree():
    """The report's last calls, with ! after one that was left and ? after one that is open."""
    calls = report()["threads"][0]["calls"]
    return [
        " " * (call["depth"] - calls[0]["depth"])
        + call["function"].removeprefix("habit_")
        + "!" * call.get("left", False)
        + "?" * call["open"]
        for call in calls
    ]


def test_an_exception_passes_through_hooked_functions():
    assert habit("exception").stdout == "sold out\n"
    mark = ["+habit_mark", "-habit_mark"]
    assert calls_in() == [
        *("+habit_exception", "+shop::serve", "+shop::order", "+shop::fail"),
        *mark * 2,
        *("-shop::serve", "-habit_exception"),
    ]
    assert tree() == [
        *("exception", " shop::serve", "  shop::order!", "   shop::fail!", "   mark", "  mark")
    ]


LONGJMP = "+habit_longjmp +habit_deep +habit_jump +habit_mark -habit_mark -habit_longjmp".split()


def test_longjmp_leaves_calls_without_an_end():
    habit("longjmp")
    assert calls_in() == LONGJMP
    assert tree() == ["longjmp", " deep!", "  jump!", " mark"]


def test_a_coroutine_ends_its_calls_when_it_is_resumed():
    habit("coroutine")
    assert " ".join(calls_in()).replace("habit_", "") == (
        "+coroutine +resume +task +yield -resume +resume -yield +mark -mark -task -resume "
        "-coroutine"
    )


def switched_off():
    return [event["fields"]["function"] for event in events(dumps()[-1], "-e", "calls.*")]


def test_a_hot_function_is_switched_off_and_the_dump_says_so():
    assert habit("flood").stdout == "6000001\n"
    assert switched_off() == ["habit_hot"]
    assert calls_in()[-3:] == ["+habit_mark", "-habit_mark", "-habit_flood"]
    assert "switched off: habit_hot" in lastlap("report", dumps()[-1]).stdout
    assert [off["function"] for off in report()["calls_switched_off"]] == ["habit_hot"]


def test_naming_a_hot_function_keeps_it_on():
    habit("flood", globs="habit_*,habit_hot", env={"LASTLAP_RING": "64K"})
    assert switched_off() == []
    assert calls_in()[-5:-3] == ["+habit_hot", "-habit_hot"]


def test_a_crash_in_moved_code_shows_the_original_function_and_line():
    habit("fault", status=-signal.SIGSEGV)
    frames = report()["threads"][0]["stack"]
    source = (ROOT / "tests/patch/habits.cpp").read_text()
    line = source[: source.index("The fault's line")].count("\n") + 1
    assert [frame["function"] for frame in frames[:3]] == ["habit_load", "habit_fault", "main"]
    assert frames[0]["line"] == line
    assert calls_in() == ["+habit_fault", "+habit_load"]


def test_the_programs_handler_unwinds_from_moved_code_and_resumes_it():
    assert habit("recover").stdout.split() == ["habit_load", "habit_fault", "habit_recover", "0"]
    assert calls_in() == [
        *("+habit_recover", "+habit_fault", "+habit_load"),
        *("-habit_load", "-habit_fault", "-habit_recover"),
    ]


def test_tail_calls_nest_even_in_a_cycle_and_after_a_longjmp_out_of_them():
    habit("relay")
    assert tree() == [
        *("relay", " ping!", "  pong!", "   ping!", "    jump!"),
        *(" pong", "  ping", "   pong", "    ping", "     pong", "      ping", "      pong"),
    ]


def test_a_span_lasts_through_a_tail_call_to_a_function_that_is_not_recorded():
    habit("late", globs="habit_hand_over", status=0, options=["--slow", "call.*=25ms"])
    assert calls_in() == ["+habit_hand_over", "-habit_hand_over"]
    assert report()["late_span"]["duration_ns"] > 29e6


def test_a_forked_child_says_what_its_parent_switched_off():
    habit("flood_and_fork", status=0)
    assert switched_off() == ["habit_hot"]


def test_a_late_span_says_which_calls_took_its_time():
    habit("late", status=0, options=["--slow", "call.habit_request=50ms"])
    found = {call["function"]: call for call in report()["late_calls"]}
    assert found["habit_sleep"]["callers"] == ["habit_store", "habit_request", "habit_late"]
    assert found["habit_sleep"]["calls"] == 2
    assert found["habit_sleep"]["own_ns"] >= 59e6
    assert sum(call["own_ns"] for call in found.values()) == report()["late_span"]["duration_ns"]
    assert "habit_sleep (2 calls) < habit_store" in lastlap("report", dumps()[-1]).stdout


def test_a_snapshot_shows_a_thread_in_moved_code_at_the_original():
    if run(subject("stepper"), subject(SHAPES[0]), "stop", status=None).returncode == 77:
        pytest.skip("ptrace is not allowed")
    command = [TOOL, "run", "--calls", "habit_*", "--", subject("habits"), "habit_hang"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        pid = int(process.stdout.readline())
        try:
            # Nothing is recorded after the entry of habit_spin, which then only spins.
            while not dumps() or calls_in()[-1] != "+habit_spin":
                lastlap("snapshot", "--stop", pid)
            lastlap("snapshot", "--stop", pid)
            names = [frame["function"] for frame in report()["threads"][0]["stack"]]
        finally:
            os.kill(pid, signal.SIGKILL)
    assert names[names.index("habit_spin") :][:3] == ["habit_spin", "habit_hang", "main"]


BEGIN = ["+plugin_begin", "-plugin_begin"]


def test_a_library_that_is_opened_later_is_hooked_before_its_constructor():
    habit("plugin", subject("libplugin.so"), globs="libplugin!plugin_*")
    assert calls_in() == (BEGIN + ["+plugin_work", "-plugin_work"]) * 3


def test_a_library_that_is_there_at_the_start_is_hooked_before_its_constructor():
    preload = f'LD_PRELOAD="$LD_PRELOAD:{subject("libplugin.so")}"'
    run_calls("plugin_*", "sh", "-c", f"{preload} exec {subject('habits')} habit_mark")
    assert calls_in() == BEGIN


def test_children_that_fork_or_exec_are_hooked():
    habit("children", status=0)
    assert sorted(calls_in(dump) for dump in dumps()) == [LONGJMP, ["+habit_mark", "-habit_mark"]]


def test_all_of_libc_can_be_hooked_without_showing_the_recorders_own_calls():
    assert habit("exception", globs="libc!*").stdout == "sold out\n"
    calls = calls_in()
    assert {"+puts", "-puts", "+malloc", "+fflush", "+abort"} <= set(calls)
    assert len(calls) - calls.index("+abort") < 12


@pytest.mark.parametrize(
    "globs, names",
    [
        ("habit_*, -habit_deep ;-habit_m*", {"habit_longjmp", "habit_jump"}),
        ("habits!habit_deep,libz!habit_mark", {"habit_deep"}),
        ("-*,habit_?ump", {"habit_jump"}),
    ],
)
def test_globs_select_as_for_events(globs, names):
    habit("longjmp", globs=globs)
    assert {call[1:] for call in calls_in()} == names


def test_a_process_that_may_not_make_code_writable_says_so_and_runs_on():
    deny = (
        "import ctypes, os, sys\n"
        "if ctypes.CDLL(None).prctl(65, *map(ctypes.c_long, (1, 0, 0, 0))): sys.exit(77)\n"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    command = [sys.executable, "-c", deny, subject("habits"), "habit_exception"]
    result = run_calls("habits!*", *command, status=None)
    if result.returncode == 77:
        pytest.skip("this kernel has no PR_SET_MDWE")
    assert (result.returncode, result.stdout) == (-signal.SIGABRT, "sold out\n")
    assert "habits gets no hooks: this process may not make code writable" in result.stderr
    assert calls_in() == []


def test_a_recorder_that_is_linked_in_is_left_alone():
    run_calls("*", subject("linked"))
    calls = calls_in()
    assert calls[calls.index("+main") + 1 :] == ["+linked_step", "-linked_step"] * 3
    assert [event["extra"] for event in events(dumps()[-1], "-e", "step")] == [{"x": 1}] * 3


def test_a_glob_that_matches_nothing_is_reported():
    result = habit("mark", globs="habit_mark,habbit_*")
    assert re.findall("'(.*)' matched no function", result.stderr) == ["habbit_*"]


@pytest.mark.parametrize("globs", ["", " , ", "!habit_mark", "libc!"])
def test_malformed_globs_are_refused_before_the_start(globs):
    result = run_calls(globs, "echo", "ran", status=125)
    assert "--calls: " in result.stderr and result.stdout == ""
