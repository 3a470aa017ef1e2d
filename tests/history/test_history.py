"""`run --history` and `--after`."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from history.ticking import (
    LAP,
    LAST_PIECE,
    RING_TICKS,
    SMALL_RING,
    blocks_in,
    journals,
    ticking,
    wait_for,
)
from support import BUILD, TOOL, built, dumps, events, lastlap, need, run


def numbers(dump, name="tick", *options, **more):
    return [event["fields"]["n"] for event in events("-e", name, *options, dump, **more)]


def is_whole(dump, ticks):
    assert numbers(dump) == list(range(ticks))
    assert numbers(dump, "rare") == list(range(-(-ticks // 5000)))


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """A dump whose ring has less than half of its ticks, and their number."""
    folder = tmp_path_factory.mktemp("history")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LASTLAP_DIR", str(folder / "dumps"))
        patch.setenv("LASTLAP_ARENA_DIR", str(folder / "arenas"))
        patch.setenv("LASTLAP_BUILD_DIR", str(BUILD / "src"))
        with ticking("--history", "1M") as ticker:
            ticker.do("refer")
            ticker.laps(4)
            ticker.do("thread 100")
            dump = ticker.crash()
        assert not journals()
    return dump, ticker.ticks


def test_every_event_is_there_once(crashed):
    is_whole(*crashed)


def test_old_references_claim_no_more_than_is_known(crashed):
    refs, text, burst = events("-e", "refs", "-e", "burst", "-e", "said", crashed[0])
    bare, headed, secret = refs["fields"].values()
    assert (bare["state"], bare["reason"]) == ("omitted", "history")
    assert headed["state"] == "omitted" and "7070" in json.dumps(headed)
    assert secret["reason"] == "secret" and "7373" not in json.dumps(secret)
    assert burst["fields"] == {"text": "in a burst", "small": 3} and "text" in json.dumps(text)


def test_the_report_mentions_the_history(crashed):
    assert "`lastlap print` shows it" in lastlap("report", crashed[0]).stdout
    assert json.loads(lastlap("report", "--json", crashed[0]).stdout)["history_from_ns"]
    lastlap("report", "--full", crashed[0])


def test_a_pack_has_it_and_a_scrubbed_one_does_not(crashed, tmp_path):
    dump, ticks = crashed
    lastlap("pack", "-o", tmp_path / "whole.tar.zst", dump)
    is_whole(tmp_path / "whole.tar.zst", ticks)
    lastlap("pack", "--scrub", "-o", tmp_path / "scrubbed.tar.zst", dump)
    assert 0 < len(numbers(tmp_path / "scrubbed.tar.zst")) < 2 * LAP
    assert "long history" in lastlap("report", tmp_path / "scrubbed.tar.zst").stdout


def test_as_plain_ctf_other_readers_see_all_of_it(crashed, tmp_path):
    dump, ticks = crashed
    lastlap("export", "--to", "ctf", "-o", tmp_path / "ctf", dump)
    is_whole(tmp_path / "ctf", ticks)
    need("babeltrace2")
    assert run("babeltrace2", tmp_path / "ctf").stdout.count(" tick: ") == ticks


def test_damage_costs_only_its_packet_and_what_is_not_needed_is_not_decoded(crashed, tmp_path):
    dump = Path(shutil.copytree(crashed[0], tmp_path / "copy"))
    since = events("-e", "tick", dump)[-LAP]["time_ns"]
    with min(dump.glob("history/segment-*")).open("r+b") as segment:
        whole = (b for b in blocks_in(segment.read()) if b.kind == LAST_PIECE and not b.offset)
        segment.seek(next(whole).at + 200)
        segment.write(b"damage")
    found = numbers(dump, status=3)
    assert crashed[1] - LAP < len(found) < crashed[1] and found == sorted(set(found))
    assert len(numbers(dump, "tick", "--since", f"{since // 10**9}.{since % 10**9:09}")) >= LAP
    lastlap("report", dump)


def test_what_the_supervisor_missed_is_a_loss_at_its_place():
    with ticking("--history", "4M") as ticker:
        ticker.laps(1)
        ticker.supervisor.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, ticker.supervisor.pid, os.WSTOPPED)
        ticker.do(f"tick {4 * LAP}")
        ticker.supervisor.send_signal(signal.SIGCONT)
        ticker.settle()
        ticker.laps(2)
        dump = ticker.crash()
    found = [event["fields"] for event in events("-e", "tick", "-e", "lastlap.lost", dump)]
    (gap,) = [place for place, fields in enumerate(found) if "n" not in fields]
    assert found[gap]["count"] > 0 and "fell behind" in found[gap]["reason"]
    assert [fields["n"] for fields in found[:gap]] == list(range(gap))
    resumed = [fields["n"] for fields in found[gap + 1 :]]
    assert resumed == list(range(resumed[0], ticker.ticks)) and resumed[0] > gap + LAP


def test_the_oldest_makes_way():
    with ticking("--history", "128K") as ticker:
        ticker.laps(6)
        dump = ticker.crash()
    assert sum(path.stat().st_size for path in dump.glob("history/segment-*")) < 140 << 10
    found = numbers(dump)
    assert found == list(range(found[0], ticker.ticks)) and RING_TICKS < len(found) < ticker.ticks
    rare = numbers(dump, "rare")
    assert rare == sorted(set(rare))


def test_it_leaves_room_for_the_dump(tmp_path):
    need("unshare")
    if run("unshare", "-rm", "true", status=None).returncode:
        pytest.skip("mount namespaces are not allowed here")
    (tmp_path / "dumps").mkdir()
    script = """
        mount -t tmpfs -o size=1M none "$LASTLAP_DIR"
        (for lap in $(seq 30); do echo tick 10000; sleep 0.02; done; echo abort) |
            "$0" run --history 1G -- "$1" >/dev/null
        "$0" print -e tick "$LASTLAP_DIR"/* | tail -n 1
    """
    command = ["sh", "-c", script, TOOL, built("tests/history/ticker")]
    assert "n=299999 " in run("unshare", "-rm", *command, env=SMALL_RING).stdout


@pytest.mark.parametrize("options", [(), ("--history", "1M")])
def test_a_snapshot_gets_what_followed(options):
    with ticking("--after", "1h", *options) as ticker:
        ticker.do("tick 1000")
        ticker.do("snapshot")
        ticker.do("tick 3000")
        ticker.do("thread 100")
    is_whole(*dumps(), ticker.ticks)
    assert json.loads(lastlap("report", "--json", *dumps()).stdout)["history_until_ns"]
    assert not journals()


def test_so_does_one_from_outside():
    with ticking("--after", "1h") as ticker:
        lastlap("snapshot", ticker.pid)
        ticker.do("tick 3000")
    is_whole(*dumps(), ticker.ticks)


def test_what_followed_is_added_when_its_time_is_up():
    with ticking("--after", "50ms") as ticker:
        ticker.do("snapshot")
        wait_for(lambda: (dumps()[0] / "history/after").exists())
        ticker.do(f"tick {LAP}")
    assert numbers(*dumps()) == [0]


def test_a_snapshot_from_outside_and_a_killed_program_have_their_past():
    with ticking("--history", "1M") as ticker:
        ticker.laps(2)
        lastlap("snapshot", ticker.pid)
        os.kill(ticker.pid, signal.SIGKILL)
    assert len(dumps()) == 2
    for dump in dumps():
        is_whole(dump, ticker.ticks)


def cause(dump):
    return json.loads(lastlap("report", "--json", dump).stdout)["cause"]["kind"]


@pytest.mark.parametrize("has_arena", [True, False])
def test_a_killed_supervisor_is_no_reset(has_arena):
    with ticking("--history", "1M") as ticker:
        ticker.laps(2)
        wait_for((journals()[0] / "state").exists)
        assert not lastlap("recover", status=None).stdout.count("/dumps/")
        ticker.kill(program=has_arena)
    wait_for(lambda: lastlap("recover") and dumps())
    assert cause(*dumps()) == ("killed" if has_arena else "snapshot")
    assert len(numbers(*dumps())) > 2 * LAP and not journals()
