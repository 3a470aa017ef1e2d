"""DPDK as it is deployed: linked statically, in pipelines, and giving up by itself."""

import json
import shutil
import signal

import pytest

from support import dumps, lastlap, need, run
from support.dpdk import (
    check_packets,
    needs_adapter,
    newest_dump,
    numbered,
    pcap_port,
    play,
    scenes,
)

pytestmark = needs_adapter
KINDS = ["", "static", "hidden"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "scene, status, message",
    [
        ("fail", 3, "out of sessions: 100% used"),
        ("panic", -signal.SIGABRT, "session 777 has no class"),
    ],
)
def test_a_fatal_exit_leaves_its_words_and_the_packets(tmp_path, kind, scene, status, message):
    frames = numbered(40, sizes=(100, 5000))
    result = play(scene, *pcap_port(tmp_path, frames), program=scenes(kind), status=status)
    _, named = newest_dump()

    assert message in result.stderr + result.stdout and "Trace dir" not in result.stderr
    assert json.loads(lastlap("report", "--json").stdout)["cause"]["message"] == message
    assert len(dumps()) == 1 and named["lib.ethdev.start"][0]["fields"] == {"port_id": 0}
    assert [event["fields"]["outcome"] for event in named["dpdk.tx"]] == ["sent"] * 40
    assert check_packets(named["dpdk.rx"], frames)[1][-1] == 39


def test_rte_exit_with_success_leaves_no_dump():
    play("succeed", status=0)
    assert not dumps()


def stripped(kind, folder):
    need("strip")
    copy = shutil.copy(scenes(kind), folder)
    run("strip", copy)
    return copy


def test_a_stripped_static_program_works_by_its_exports(tmp_path):
    frames = numbered(200)
    program = stripped("static", tmp_path)
    play("forward", *pcap_port(tmp_path, frames), program=program, options="retain=100")
    assert check_packets(newest_dump()[1]["dpdk.rx"], frames)[1][-100:] == list(range(100, 200))


def test_a_program_that_cannot_be_recorded_is_told_so_before_it_runs(tmp_path):
    said = play("succeed", program=stripped("hidden", tmp_path), status=0).stderr
    assert "--dpdk records nothing" in said.splitlines()[0]
    assert "lap_dpdk_record_port(port, NULL)" in said.splitlines()[0]


def test_retention_is_refused_where_dpdk_is_hidden(tmp_path):
    port = pcap_port(tmp_path, numbered(10))
    said = play("forward", *port, program=scenes("hidden"), options="retain=5").stderr
    assert "--export-dynamic" in said and len(newest_dump()[1]["dpdk.rx"]) == 10


@pytest.mark.parametrize("kind", ["", "hidden"])
def test_a_packet_is_followed_through_an_event_device(tmp_path, kind):
    play("pipeline", *pcap_port(tmp_path, numbered(1)), "--vdev", "event_sw0", program=scenes(kind))
    mbuf = newest_dump()[1]["dpdk.rx"][0]["fields"]["mbuf"]
    life = map(json.loads, lastlap("follow", "--json", mbuf, dumps()[0]).stdout.splitlines())

    assert [
        (e["name"], e["tid"] == e["pid"], e["fields"]["port"], e["fields"]["queue"])
        for e in life
        if e["name"].startswith("dpdk.")
    ] == [
        ("dpdk.rx", True, 0, 0),
        ("dpdk.enqueue", True, 0, 1),
        ("dpdk.dequeue", False, 1, 1),
        ("dpdk.enqueue", False, 1, 0),
        ("dpdk.dequeue", True, 0, 0),
        ("dpdk.tx", True, 0, 0),
    ]
