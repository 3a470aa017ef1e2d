"""The stock dpdk-testpmd under `lastlap run --dpdk`."""

import os
import shlex
import signal
import subprocess

import pytest

from support import PLAIN_TOOL, built, dumps, lastlap, need, run
from support.dpdk import (
    PRELOAD,
    bytes_of,
    check_packets,
    eal,
    needs_adapter,
    newest_dump,
    numbered,
    pcap_port,
    sent,
    started,
    wait_until,
)

pytestmark = needs_adapter


def forward_and_crash(folder, frames, *options, flag="--dpdk", env=None, mbufs=2048):
    """Starts testpmd through a shell, and sends it SIGSEGV once it has forwarded every frame."""
    need("dpdk-testpmd")
    testpmd = ["dpdk-testpmd", *eal(*pcap_port(folder, frames)), "--", "--no-mlockall"]
    testpmd += ["--no-flush-rx", f"--total-num-mbufs={mbufs}", *options]
    inner = f"echo $$ > {folder}/pid; exec {shlex.join(testpmd)}"
    script = f"sh -c {shlex.quote(inner)}; exit $?"
    size = 24 + sum(16 + len(frame) for frame in frames)
    out = folder / "out.pcap"
    with open(folder / "log", "w+") as log:
        pipes = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
        with started(PLAIN_TOOL, "run", flag, "--", "sh", "-c", script, env=env, **pipes) as shell:
            wait_until(lambda: out.exists() and out.stat().st_size == size, shell)
            os.kill(int((folder / "pid").read_text()), signal.SIGSEGV)
            assert shell.wait(100) == 128 + signal.SIGSEGV
    assert sent(folder) == frames
    assert len(dumps()) == 1
    return newest_dump()[1], (folder / "log").read_text()


def test_the_last_packets_are_in_the_dump_and_forwarding_is_unchanged(tmp_path):
    frames = numbered(5000)
    named, _ = forward_and_crash(tmp_path, frames)

    for direction in ["dpdk.rx", "dpdk.tx"]:
        heads, whole = check_packets(named[direction], frames)
        last_burst = [e["time_ns"] for e in named[direction]].count(named[direction][-1]["time_ns"])
        assert len(heads) >= 4000
        assert last_burst == 5000 % 32 and whole[-last_burst:] == heads[-last_burst:]
        assert named[direction][0]["fields"]["data"]["state"] == "recycled"

    # DPDK's own events, in their place on the timeline.
    (start,) = named["lib.ethdev.start"]
    assert start["fields"] == {"port_id": 0} and start["tid"] == start["pid"]
    assert named["lastlap.process"][0]["fields"]["start_ns"] < start["time_ns"]
    assert start["time_ns"] < named["dpdk.rx"][0]["time_ns"]
    assert named["lib.mempool.create.empty"][0]["fields"]["nb_elts"] == 2048
    assert "lastlap.lost" not in named

    need("babeltrace2", "tshark")
    assert "lib.ethdev.start" in run("babeltrace2", dumps()[0]).stdout
    lastlap("export", "--to", "pcapng", "-o", tmp_path / "last.pcapng", dumps()[0])
    lengths = run("tshark", "-r", tmp_path / "last.pcapng", "-T", "fields", "-e", "frame.len")
    assert lengths.stdout.split().count("1500") >= 4000


def test_bursts_of_one_packet_still_leave_the_last_4000_heads(tmp_path):
    frames = numbered(5000, sizes=(60, 64, 65, 300))
    named, _ = forward_and_crash(tmp_path, frames, "--burst=1")
    heads, whole = check_packets(named["dpdk.rx"], frames)
    assert len(heads) >= 4000 and whole[-1] == 4999


def test_retention_keeps_the_last_packets_whole_with_all_their_segments(tmp_path):
    frames = numbered(1500, sizes=(1500, 5000, 100))
    flag = "--dpdk= Retain=600, head=200,"
    named, log = forward_and_crash(tmp_path, frames, flag=flag, mbufs=8191)
    _, whole = check_packets(named["dpdk.rx"], frames)
    assert whole[-600:] == list(range(900, 1500)) and "refused" not in log
    assert len(bytes_of(named["dpdk.rx"][-2]["fields"]["data"], "head")) == 208


def test_retention_from_a_small_pool_is_refused_and_the_rest_goes_on(tmp_path):
    frames = numbered(2000)
    named, log = forward_and_crash(tmp_path, frames, flag="--dpdk=retain=1024", mbufs=1025)
    assert "retention is refused" in log and "too small" in log
    assert len(check_packets(named["dpdk.rx"], frames)[0]) == 2000


def test_references_only_keep_no_head_and_a_bad_option_is_named(tmp_path):
    frames = numbered(100)
    flag = "--dpdk=reference-only,trace=none,hed=3"
    named, log = forward_and_crash(tmp_path, frames, flag=flag)
    last = named["dpdk.rx"][-1]["fields"]["data"]
    assert (last["state"], bytes_of(last), bytes_of(last, "head")) == (
        "unverified",
        frames[-1],
        b"",
    )
    assert "'hed=3' is ignored" in log and "lib.ethdev.start" not in named


def test_an_unknown_release_gets_a_message_and_its_packets_recorded(tmp_path):
    frames = numbered(100, sizes=(1500, 5000))
    env = {"LD_PRELOAD": built("tests/dpdk/libfuture_version.so")}
    named, log = forward_and_crash(tmp_path, frames, flag="--dpdk=retain=10", env=env)
    assert log.count("the layout of the trace buffers of DPDK 41.11.0 is not known") == 1
    assert "retention is refused" in log and "lib.ethdev.start" not in named
    heads, whole = check_packets(named["dpdk.rx"], frames)
    assert len(heads) == 100 and whole[-1] == 98
    assert named["dpdk.rx"][-1]["fields"]["data"]["state"] == "omitted"


@pytest.mark.parametrize("options", ["", "retain=256"])
def test_ports_can_be_reconfigured_and_a_clean_exit_leaves_nothing(tmp_path, options):
    need("dpdk-testpmd")
    commands = "start,stop,port stop all,port config all rxq 2,port config all txq 2,"
    commands += "port start all,start,stop,quit,"
    env = {"LD_PRELOAD": PRELOAD, "LASTLAP_DPDK": options, "HOME": tmp_path}
    testpmd = ["dpdk-testpmd", *eal("--vdev", "net_null0"), "--", "-i", "--no-mlockall"]
    result = run(*testpmd, "--total-num-mbufs=4096", input=commands.replace(",", "\n"), env=env)
    assert "Bye" in result.stdout and "lastlap" not in result.stderr
    assert "Trace dir" not in result.stderr and not dumps()


def test_a_program_without_dpdk_is_not_made_to_load_it():
    maps = run("sh", "-c", "cat /proc/$$/maps", env={"LD_PRELOAD": PRELOAD, "LD_BIND_NOW": 1})
    assert PRELOAD.name in maps.stdout and maps.stderr == ""
    assert "librte" not in maps.stdout and "liblastlap.so" not in maps.stdout
