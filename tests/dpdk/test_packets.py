"""What is recorded of packets: heads, outcomes, and those that a filter keeps whole."""

import json
import platform
import random

import pytest

from support import dumps, lastlap, need, run
from support.dpdk import (
    heads,
    needs_adapter,
    newest_dump,
    numbered,
    pcap_port,
    play,
    sent,
    udp,
)

pytestmark = needs_adapter
NULL = ["--vdev", "net_null0"]


@pytest.mark.parametrize("smallest, clock", [(14, "auto"), (32, "auto"), (32, "monotonic")])
def test_each_head_is_as_it_was_at_its_event_wherever_the_program_changed_it(
    tmp_path, smallest, clock
):
    noise = random.Random(smallest)
    sizes = [smallest, 33, 47, 60, 63, 64, 65, 200, 1500]
    frames = [noise.randbytes(noise.choice(sizes)) for _ in range(2000)]
    frames[1000] = noise.randbytes(5000)
    play("forward", *pcap_port(tmp_path, frames), env={"FLIP": 1, "LASTLAP_CLOCK": clock})
    _, named = newest_dump()

    assert sent(tmp_path) != frames and "lastlap.lost" not in named
    for name, expected in [("dpdk.rx", frames), ("dpdk.tx", sent(tmp_path))]:
        assert heads(named[name]) == [frame[:64] for frame in expected]
        assert [e["fields"]["data"]["length"] for e in named[name]] == list(map(len, expected))
    assert {event["fields"]["outcome"] for event in named["dpdk.tx"]} == {"sent"}


def test_a_ring_has_room_for_a_forwarded_packet_in_every_96_bytes(tmp_path):
    play("flood", *pcap_port(tmp_path, []), *NULL, env={"LASTLAP_RING": "256K"})
    _, named = newest_dump()
    assert len(named["dpdk.rx"]) >= (256 - 16 << 10) // 96

    # DPDK's tracepoints from the start are no part of what the ring covers.
    history = json.loads(lastlap("report", "--json").stdout)["threads"][0]["history"]
    assert history["first_ns"] > named["lib.ethdev.start"][-1]["time_ns"]


def test_a_retry_is_no_new_packet_and_an_unsent_one_is_marked(tmp_path):
    play("overfill", "--vdev", "net_ring0")
    recorded = newest_dump()[1]["dpdk.tx"]

    assert [int.from_bytes(head[14:18], "big") for head in heads(recorded)] == list(range(1026))
    outcomes = [event["fields"]["outcome"] for event in recorded]
    assert outcomes == ["sent"] * 1024 + ["refused", "sent"]

    need("tshark")
    lastlap("export", "--to", "pcapng", "-o", tmp_path / "last.pcapng", dumps()[0])
    names = run("tshark", "-r", tmp_path / "last.pcapng", "-Tfields", "-eframe.interface_name")
    assert names.stdout.splitlines() == ["dpdk.tx"] * 1024 + ["dpdk.tx (refused)", "dpdk.tx"]


def test_with_extras_packets_are_only_called_offered_and_dpdks_own_events_get_none():
    said = play("overfill", "--vdev", "net_ring0", more=["--extra", "dpdk.tx,lib.eal.*:cpu"]).stderr
    recorded = newest_dump()[1]["dpdk.tx"]
    assert [(e["fields"]["outcome"], *e["extra"]) for e in recorded] == [("offered", "cpu")] * 1026
    assert said.count("get no extras") == 1


def test_packets_that_match_outlive_a_flood_whole(tmp_path):
    wanted = [udp(179, size, fill) for fill, size in enumerate([60, 1500, 9000])]
    frames = [udp(53), wanted[0], wanted[1], udp(53), udp(178), wanted[2], udp(53)]
    # net_null delivers 64 bytes of whatever its mbufs held before.
    options = " Filter = 'udp dst port 179 and len != 64' "
    play("flood", *pcap_port(tmp_path, frames), *NULL, options=options, env={"LASTLAP_RING": "64K"})
    _, named = newest_dump()

    for name in ["dpdk.rx", "dpdk.tx"]:
        assert heads(e for e in named[name] if e["fields"]["port"] == 0) == wanted
    assert named["dpdk.tx"][0]["fields"]["outcome"] == "sent" and sent(tmp_path) == frames


def test_sampling_keeps_one_in_so_many_whole_and_each_packet_once(tmp_path):
    frames = numbered(100, sizes=(300,))
    play("forward", *pcap_port(tmp_path, frames), options="sample=10")
    expected = [frame if i % 10 == 9 else frame[:64] for i, frame in enumerate(frames)]
    assert sorted(heads(newest_dump()[1]["dpdk.rx"])) == sorted(expected)


@pytest.mark.parametrize(
    "options, said",
    [
        ("filter=udp port", "syntax error"),
        ("filter=", "it takes a pcap expression"),
        ("filter=arp,filter=udp", "one filter already"),
        ("sample=0", "one packet in N"),
    ],
)
def test_a_bad_filter_is_refused_before_the_start(tmp_path, options, said):
    result = lastlap("run", f"--dpdk={options}", "touch", tmp_path / "ran", status=125)
    assert said in result.stderr and not (tmp_path / "ran").exists()


def test_retention_is_refused_for_a_pool_whose_operations_allow_one_freer(tmp_path):
    port = pcap_port(tmp_path, numbered(10))
    said = play("forward", *port, options="retain=64", env={"POOL": "ring_sp_sc"}).stderr
    assert "only one thread may free into pool packets" in said


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the scene is in x86-64 assembly")
def test_the_clue_is_the_packet_whose_mbuf_is_in_a_register(tmp_path):
    play("hold", *pcap_port(tmp_path, [udp(port) for port in range(1000, 1020)]))
    report = lastlap("report").stdout
    assert "r12 is the mbuf of this packet, last seen in dpdk.rx\n" in report
    assert report.count("bytes at 0x") == 1
    assert "\n  packet  192.0.2.1:999 > 192.0.2.2:1005 UDP, ttl 9, 100 bytes" in report

    (pointer,) = json.loads(lastlap("report", "--json").stdout)["pointers"]
    assert (pointer["buffer"]["length"], pointer["event_count"]) == (128, 1)
    assert pointer["packet"]["is_mbuf"] and pointer["memory"]["bytes"] == udp(1005).hex()
