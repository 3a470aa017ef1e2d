"""What the report says of real crashes."""

import os
import platform
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from support import built, dumps, events, lastlap, run
from support.reports import (
    compile_program,
    crash,
    functions,
    marked,
    own_frames,
    report,
    report_text,
)

CRASH = [("poke", marked("poke")), ("store", marked("store")), ("handle", marked("handle"))]
MAIN = ("main", marked("main"))


def test_the_first_screen_says_what_where_and_the_last_events():
    screen = "\n".join(report_text(crash("null")).splitlines()[:24])
    assert screen.startswith("crasher crashed with SIGSEGV: null pointer dereference (address 0x0)")
    assert re.search(rf"where +poke at \S*crasher.c:{marked('poke')}\n", screen)
    assert re.search(r"during +request id=7", screen)
    assert re.search(r"step +number=99\n.*request begin.*\n.*net.rx", screen)


@pytest.mark.parametrize("way", ["null", "overflow", "states", "use_after_free", "together"])
def test_the_default_report_is_about_a_screen(way):
    assert len(report_text(crash(way)).splitlines()) <= 50


def test_the_commands_at_its_end_can_be_pasted(tmp_path):
    dump = shutil.copytree(crash("use_after_free"), tmp_path / "it's a $dump")
    commands = re.findall(r"(?m)  lastlap (.*)$", report_text(dump))
    full, follow, _ = (lastlap(*shlex.split(words), cwd=tmp_path).stdout for words in commands)
    assert "Its registers" in full and "buffer.free" in follow
    assert (tmp_path / "page.html").exists()


def test_other_threads_get_a_line_for_each_stack():
    lines = report_text(crash("null")).split("Other threads\n")[1].split("\n\n")[0].splitlines()
    assert len(lines) == 2 and re.search(r'"idler" and 1 more  in .*idle', lines[0])
    assert '"passer"  last event passer.done' in lines[1]


def test_the_stack_has_functions_files_lines_and_inlined_frames():
    facts = report(crash("null"))
    thread = facts["threads"][0]
    assert own_frames(thread) == [*CRASH, ("null", marked("null")), MAIN]
    assert [frame["inlined"] for frame in thread["stack"][:3]] == [True, False, False]
    assert {frame["trust"] for frame in thread["stack"]} == {"exact"}
    assert thread["stack_end"] == "complete"
    assert facts["where"] == thread["stack"][0]
    assert facts["cause"]["tid"] == thread["tid"] == facts["pid"]
    assert (facts["cause"]["signal"], facts["cause"]["code_name"]) == (11, "SEGV_MAPERR")


def test_every_thread_has_its_stack_events_and_memory():
    dump = crash("null")
    _, first, second, ended = report(dump)["threads"]
    for thread in first, second:
        assert (thread["comm"], thread["alive"]) == ("idler", True)
        assert own_frames(thread)[0][0] == "idle"
        assert bytes.fromhex(thread["memory"][0]["bytes"]) == b"hello, bystander"
    assert (ended["comm"], ended["alive"]) == ("passer", False)
    assert [event["name"] for event in ended["events"]] == ["passer.done"]

    text = report_text("--full", dump)
    assert "45 00 de ad be ef 20 6b  69 6c 6c 65 72 20 70 61  |E..... killer pa|" in text
    assert "|hello, bystander|" in text and '"passer", which had ended' in text


def test_events_and_history_agree_with_print():
    dump = crash("null")
    thread = report("--events", 30, dump)["threads"][0]
    own = [event for event in events(dump) if event["tid"] == thread["tid"]]
    ring = [event for event in own if not re.match("lastlap|config", event["name"])]
    assert thread["events"] == ring[-30:]
    assert thread["history"] == {
        "events": 102,
        "first_ns": ring[0]["time_ns"],
        "last_ns": ring[-1]["time_ns"],
        "covers_ns": ring[-1]["time_ns"] - ring[0]["time_ns"],
    }


def test_traced_text_cannot_drive_the_terminal():
    dump = crash("null")
    text = report_text(dump) + report_text("--full", dump)
    assert "\033" not in text and r"\x1b[31mred" in text


@pytest.mark.parametrize(
    "way, diagnosis, words",
    [
        ("null_call", "null_call", "call through a null pointer"),
        ("assertion", "assertion", "SIGABRT: an assertion failed"),
        ("double_free", "heap_corruption", "a bad free or a corrupt heap"),
        ("in_vdso", "null_pointer", "null pointer dereference"),
    ],
)
def test_a_crash_outside_the_program_is_traced_to_the_line_that_called(way, diagnosis, words):
    facts = report(crash(way))
    assert facts["cause"]["diagnosis"] == diagnosis and words in facts["summary"]
    assert (facts["where"]["function"], facts["where"]["line"]) == (way, marked(way))
    # AArch64's vDSO has no unwind tables, so its caller is taken from the link register.
    is_guessed = (way, platform.machine()) == ("in_vdso", "aarch64")
    assert facts["where"]["trust"] == ("scanned" if is_guessed else "exact")
    assert own_frames(facts["threads"][0])[-1] == MAIN


def test_a_crash_in_a_signal_handler_shows_what_it_interrupted():
    dump = crash("in_handler")
    thread = report(dump)["threads"][0]
    handler = [("on_signal", marked("on_signal")), ("in_handler", marked("in_handler"))]
    assert own_frames(thread) == [*CRASH, *handler, MAIN]
    assert thread["stack"][4]["signal"]
    assert "#4   <signal handler called>" in report_text("--full", dump)
    assert re.search(r"on_signal at .*\n +<signal handler called>\n +in_handler", report_text(dump))


def test_a_stack_overflow_is_named_folded_and_marked_as_cut():
    dump = crash("overflow")
    facts = report(dump)
    thread = facts["threads"][0]
    assert facts["cause"]["diagnosis"] == "stack_overflow"
    assert set(functions(thread)) == {"ping", "pong"} and len(thread["stack"]) <= 5
    assert [frame["cycle"] for frame in thread["stack"] if "cycle" in frame] == [2]
    assert thread["stack_end"] == "cut"
    assert re.search(r"these 2 frames repeat \d\d+ more times", report_text("--full", dump))
    assert re.search(r"recursing \d\d+ more times", report_text(dump))


def test_folded_frames_keep_their_count():
    stack = report(crash("recursion", 50))["threads"][0]["stack"]
    (folded,) = [frame for frame in stack if "cycle" in frame]
    assert (folded["function"], folded["cycle"], folded["repeats"]) == ("descend", 1, 49)
    assert stack[stack.index(folded) + 1]["number"] == len(CRASH) + 51


def test_frames_beyond_a_smashed_return_address_are_marked_as_guesses():
    dump = crash("smash")
    stack = report(dump)["threads"][0]["stack"]
    assert [frame["function"] for frame in stack[:4]] == ["poke", "store", "handle", "smash"]
    assert (stack[4]["address"], stack[4]["module"]) == ("0x414141414141", None)
    assert all(frame["trust"] != "exact" for frame in stack[5:])
    assert "frame #3 returns to 0x414141414141, in no module" in report_text(dump)


def test_two_threads_that_crash_at_once_are_both_named():
    for _ in range(20):
        dump = crash("together")
        facts = report(dump)
        if facts["other_causes"]:
            break
    first, second = facts["threads"]
    assert [facts["cause"]["tid"], facts["other_causes"][0]["tid"]] == [first["tid"], second["tid"]]
    assert own_frames(first)[:3] == own_frames(second)[:3] == CRASH
    assert re.search(rf"also +thread {second['tid']} .*crashed with SIGSEGV", report_text(dump))


def test_a_signal_from_outside_names_its_sender_and_no_address():
    command = [built("tests/report/crasher"), "wait_for_signal"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGSEGV)
    facts = report()
    assert facts["summary"] == f"crasher was ended by SIGSEGV, sent by pid {os.getpid()}"
    assert facts["cause"]["address"] is None and facts["cause"]["diagnosis"] is None


def test_a_fault_in_a_freed_buffer_shows_the_buffers_life():
    dump = crash("use_after_free")
    pointer = report(dump)["pointers"][0]
    assert pointer["source"] == "fault_address"
    assert (pointer["buffer"]["length"], pointer["buffer"]["offset"]) == (256, 40)
    names = [event["name"] for event in pointer["events"]]
    assert names == ["buffer.alloc", "buffer.fill", "buffer.free", "buffer.use"]
    assert "the fault address points 40 bytes into a 256-byte buffer" in report_text(dump)


UNMAPS = """
#include <lastlap.h>
#include <stdlib.h>
int main(int count, char **words)
{
    lap_start(NULL);
    LAP_TRACE("start");
    char *buffer = calloc(1, 8 << 20);
    for (int at = 0; at < 8 << 20; at += 1 << 16)
        LAP_TRACE("part", LAP_REF("data", buffer + at, 8));
    free(buffer);
    return count > 1 ? lap_snapshot("") : *(volatile char *)buffer;
}
"""


@pytest.mark.parametrize("arguments", [[], ["snapshot"]], ids=["crash", "snapshot"])
def test_the_dumps_own_memory_is_never_shown_as_an_unmapped_buffers(tmp_path, arguments):
    (tmp_path / "unmaps.c").write_text(UNMAPS)
    run(compile_program(tmp_path / "unmaps", tmp_path / "unmaps.c"), *arguments, status=None)
    states = [event["fields"]["data"]["state"] for event in events("-e", "part", *dumps())]
    assert states == ["unreadable"] * 128


def test_a_fault_just_after_a_buffer_is_called_an_overrun_of_it():
    text = report_text(crash("overrun"))
    assert "the fault address points just past the end of a 100-byte buffer" in text


def test_memory_says_what_is_known_of_it_and_losses_are_listed():
    dump = crash("states")
    facts = report(dump)
    states = {memory["event"]: memory["state"] for memory in facts["threads"][0]["memory"]}
    assert states == {
        "changed": "changed",
        "recycled": "recycled",
        "fresh": "unverified",
        "large": "unverified",
        "nothing": "unreadable",
    }
    assert facts["references"]["unverified"] == 2
    assert [(loss["what"], loss["count"]) for loss in facts["losses"]] == [("extras", 1)]

    text = report_text("--full", dump)
    assert re.search(r"at the event:\n.*as it was.*\n.*\n +At the dump:\n.*as it is now", text)
    assert text.count("first tenant") == 1 and "see Losses" in text
    assert "|the end" in text and "|the end" not in report_text(dump)


def test_a_late_span_is_shown_with_its_longest_pause():
    dump = crash("slow", env={"LASTLAP_SLOW": "request=250ms"})
    facts = report(dump)
    span = facts["late_span"]
    assert facts["summary"].startswith("crasher ran slow: span request took")
    assert span["begin"]["fields"] == {"id": 1} and span["duration_ns"] >= span["pause_ns"] >= 3e8
    assert (span["pause_after"], span["pause_before"]) == ("db.ask", "db.answer")
    assert facts["where"]["function"] == "slow"
    assert "between db.ask and db.answer" in report_text(dump)


def test_a_pause_at_a_spans_edge_says_which_edge():
    text = report_text(crash("silent", env={"LASTLAP_SLOW": "request=250ms"}))
    assert "between the beginning of request and the end of request" in text


def test_a_hang_shows_where_the_thread_is_stuck():
    lastlap("run", "--hang", "500ms", "--", built("tests/report/crasher"), "hang")
    facts = report(dumps()[0])
    assert facts["summary"].startswith("crasher hung: a thread gave no heartbeat for")
    assert (facts["where"]["function"], facts["where"]["line"]) == ("hang", marked("hang"))


def test_a_killed_process_has_its_last_words_and_no_stack():
    run(built("tests/report/crasher"), "killed", status=-signal.SIGKILL)
    lastlap("recover")
    facts = report()
    (thread,) = facts["threads"]
    assert "was killed" in facts["summary"] and thread["stack"] == []
    assert facts["time_ns"] == thread["events"][-1]["time_ns"]
    text = report_text()
    assert "|goodbye|" in text and re.search(r"(?m)^ +0 ns .*last\.words", text)


def test_a_snapshot_shows_who_asked():
    facts = report(crash("snapshot"))
    assert facts["summary"].endswith("snapshot was taken: just looking")
    assert (facts["where"]["function"], facts["where"]["line"]) == ("snapshot", marked("snapshot"))


def test_without_a_path_or_with_a_folder_it_takes_the_newest_dump(tmp_path):
    assert "no dump here" in lastlap("report", status=1).stderr
    older = crash("plain")
    os.utime(older / "metadata", (1, 1))
    newer = crash("snapshot")
    assert report()["path"] == report(newer.parent)["path"] == str(newer)
    assert report(older)["cause"]["kind"] == "signal"
    assert "missing" in lastlap("report", tmp_path / "missing", status=1).stderr


def test_a_damaged_dump_gives_what_is_left_and_lists_the_damage(tmp_path):
    dump = shutil.copytree(crash("null"), tmp_path / "copy")
    os.truncate(dump / "ring-0", (dump / "ring-0").stat().st_size - 3)
    facts = report(dump, status=3)
    assert facts["where"]["function"] == "poke"
    assert facts["damage"][0]["path"] == str(dump / "ring-0")

    (dump / "process").unlink()
    assert "step" in report_text(dump, status=3)
