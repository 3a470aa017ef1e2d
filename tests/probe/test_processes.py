"""Probes in libraries that come later, in children, and in processes that already run."""

import os
from pathlib import Path

import pytest

from support import dumps, run
from support.probes import line, server, subject
from support.recording import Dump, counts_up

CHURNED = [
    "mix { $job->number, $weight }",
    "mix.return { $return }",
    line("sum", "server.c") + " { $sum, backtrace }",
]


def need_ptrace():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > (2 if os.getuid() == 0 else 1):
        pytest.skip("kernel.yama.ptrace_scope forbids ptrace")


def test_later_libraries_and_children_get_their_probes():
    with server("--probe", "visit { $room, $visits }; handle { $request, str($user) }") as process:
        process.tell(*[f"open {subject('libvisitor.so')}"] * 2, "fork", "exec")
        forked, executed = (Dump(path) for path in dumps())
        assert forked.fields("probe.handle") == [{"request": 100, "user": "forked"}]
        assert executed.fields("probe.handle") == [{"request": 200, "user": "executed"}]
        assert process.snapshot().fields("probe.visit") == [{"room": 12, "visits": 0}] * 2


def test_a_process_that_knows_nothing_of_lastlap_gets_probes_and_loses_them():
    need_ptrace()
    with server() as process:
        assert "has no probes" in process.probe().stdout
        assert "nearest: request" in process.probe("handle { $requets }", status=1).stderr
        process.tell("handle 1")
        assert process.probe("handle { $request, str($user), bad=*(int *)4096 }").stdout.endswith(
            "# 1 place in server\n"
        )
        process.tell("handle 2")
        assert len(process.probe("handle.return { $return }").stdout.splitlines()) == 2
        process.tell("handle 3")
        assert (
            "no probe 'hadnle'; nearest: handle"
            in process.probe("--remove", "hadnle", status=1).stderr
        )
        assert process.probe("--remove", "handle").stdout.startswith("handle.return")
        process.tell("handle 4")
        assert "has no probes" in process.probe("--remove").stdout
        process.tell("handle 5")
        assert [(event["name"], event["fields"]) for event in process.snapshot().events] == [
            ("probe.handle", {"request": 2, "user": "handle 2", "bad": None}),
            ("probe.handle", {"request": 3, "user": "handle 3", "bad": None}),
            ("probe.handle.return", {"return": 6}),
            ("probe.handle.return", {"return": 8}),
        ]


def test_a_change_keeps_the_hooks_of_run():
    need_ptrace()
    with server("--calls", "handle", "--probe", "handle { $request }") as process:
        process.probe("handle.return { $return }")
        process.tell("handle 1")
        process.probe("--remove", "probe.handle")
        process.tell("handle 2")
        dump = process.snapshot()
        assert dump.values("probe.handle", "request") == [1]
        assert dump.values("probe.handle.return", "return") == [2, 4]
        assert len(dump.named("call.handle")) == 4


def test_a_process_under_run_that_has_no_hooks_yet():
    need_ptrace()
    with server("--events", "probe.*") as process:
        process.probe("server!handle { $request }", "write { fd=(int)$1 }")
        process.tell("handle 7")
        dump = process.snapshot()
        assert dump.values("probe.handle", "request") == [7]
        assert {"fd": 1} in dump.fields("probe.write")


@pytest.mark.parametrize("rounds", [60, pytest.param(10000, marks=pytest.mark.long)])
def test_probes_come_and_go_under_load(rounds, monkeypatch):
    need_ptrace()
    monkeypatch.setenv("LASTLAP_RING", "32K")
    with server(threads=4) as process:
        process.probe("handle")
        run(subject("churn"), process.pid, rounds, *CHURNED, timeout=3000)
        process.probe("mix { n=$job->number }")
        process.tell("work", "work")
        process.probe("--remove")
        threads = {}
        for event in process.snapshot().named("probe.mix"):
            if "n" in event["fields"]:
                threads.setdefault(event["tid"], []).append(event["fields"]["n"])
        assert threads and all(counts_up(numbers[-100:]) for numbers in threads.values())
