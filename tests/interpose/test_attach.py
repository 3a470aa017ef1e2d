"""Looking at a running process: `snapshot` of any, `tail`, and lap_idle()."""

import json
import os
import signal
import subprocess
import time

from support import TOOL, dumps, lastlap
from support.recorded import PROGRAMS, here, need_to_attach, running, supervised, wait_until
from support.reports import functions, report

TICKER = PROGRAMS / "ticker"


def order(process, words):
    print(words, file=process.stdin, flush=True)
    process.stdout.readline()


def tail(pid, *options, **more):
    return running(
        TOOL, "tail", "--json", *options, pid, env={**os.environ, "TMPDIR": str(here())}, **more
    )


def take(follower, count):
    return [json.loads(follower.stdout.readline()) for _ in range(count)]


def numbers(found):
    return [event["fields"]["number"] for event in found]


def test_a_process_that_records_nothing_gives_its_stacks():
    need_to_attach()
    with running(PROGRAMS / "locker", "busy") as process:
        pid = int(process.stdout.readline())

        def spins():
            found = report(lastlap("snapshot", pid).stdout.strip())
            assert found["program"] == "locker" and "--record all" in found["hint"]
            main, other = map(functions, sorted(found["threads"], key=lambda t: t["tid"] != pid))
            return "busy" in main and other[0] == "spin"

        wait_until(spins)
        process.stdin.close()
        assert process.wait(timeout=60) == 0


def test_tail_shows_each_event_once_until_the_process_ends():
    with running(TICKER) as process:
        pid = int(process.stdout.readline())
        order(process, 25)
        with tail(pid) as follower:
            assert numbers(take(follower, 10)) == list(range(15, 25))
            order(process, "note")
            assert take(follower, 1)[0]["name"] == "remark"
            order(process, 3)
            assert numbers(take(follower, 3)) == [25, 26, 27]
            order(process, 6000)
            assert numbers(take(follower, 6000)) == list(range(28, 6028))
            process.stdin.close()
            assert [json.loads(line)["name"] for line in follower.stdout] == ["farewell"]
            assert follower.wait(timeout=60) == 0
    assert dumps() == [] and not list(here().glob("lastlap-tail-*"))


def test_tail_filters_and_counts_what_it_misses():
    with running(TICKER, env={**os.environ, "LASTLAP_RING": "64K"}) as process:
        pid = int(process.stdout.readline())
        order(process, 5)
        with tail(pid, "-e", "tick", "-w", "number<2", stderr=subprocess.PIPE) as follower:
            assert numbers(take(follower, 2)) == [0, 1]
            follower.send_signal(signal.SIGSTOP)
            os.waitpid(follower.pid, os.WUNTRACED)
            order(process, 100_000)
            follower.send_signal(signal.SIGCONT)
            (lost,) = take(follower, 1)
            follower.send_signal(signal.SIGINT)
            rest, complaint = follower.communicate(timeout=60)
    assert (lost["name"], lost["tid"], lost["fields"]["what"]) == ("lastlap.lost", pid, "packets")
    assert rest == "" and follower.returncode == 0
    assert 90_000 < int(complaint.split("about ")[1].split()[0]) < 101_000


def test_tail_needs_a_process_that_records():
    with running("cat") as process:
        assert "is not recording" in lastlap("tail", process.pid, status=1).stderr


def test_an_idle_thread_is_not_hung_until_it_beats_again():
    with supervised("--hang", "50ms", "--interval", "0", TICKER) as process:
        process.stdout.readline()
        order(process, "idle")
        time.sleep(0.4)
        idle_dumps = len(dumps())
        order(process, "beat")
        wait_until(lambda: len(dumps()) > idle_dumps)
    assert idle_dumps == 0
    assert report(dumps()[0])["cause"]["kind"] == "hang"
