"""<lastlap/dpdk.h> as programs use it, and the example that the manual walks through."""

import errno
import signal
import sys

import pytest

from support import ROOT, built, dumps, lastlap, need, run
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
)

pytestmark = needs_adapter


def filled(size, *values):
    return b"".join(bytes([value]) * size for value in values)


def test_an_mbuf_field_has_its_metadata_and_all_its_segments():
    run(built("tests/dpdk/packets"), *eal(), "--", "fields")
    named = {name: found[0] for name, found in newest_dump()[1].items()}

    single = named["single"]["fields"]
    assert (single["packet"]["state"], bytes_of(single["packet"])) == (
        "head_intact",
        filled(300, 1),
    )
    assert [single[f"packet_{name}"] for name in ("port", "nb_segs", "refcnt")] == [3, 1, 1]
    assert (single["before"], single["after"]) == (1, 2)
    assert single["packet_mbuf"]["length"] == 128
    assert bytes_of(single["packet_mbuf"], "head")[36:40] == (300).to_bytes(4, "little")

    pair = named["pair"]["fields"]
    assert (pair["first"]["state"], bytes_of(pair["first"])) == ("head_intact", filled(40, 2, 3, 4))
    assert bytes_of(pair["first"], "head") == filled(40, 2) + filled(24, 3)
    assert (pair["first_nb_segs"], pair["first_mbuf"]["state"]) == (3, "changed")
    assert (pair["second"]["state"], bytes_of(pair["second"])) == ("unverified", filled(500, 5, 6))
    assert named["pair"]["extra"]["none"]["state"] == "unreadable"

    long = named["long"]["fields"]["packet"]
    assert (long["state"], long["length"]) == ("omitted", 2000)
    assert bytes_of(long) == filled(10, *range(128))
    overtaken = named["overtaken"]["fields"]["packet"]
    assert (overtaken["state"], bytes_of(overtaken)) == ("recycled", b"")
    assert bytes_of(overtaken, "head") == filled(64, 7)
    secret = named["secret"]["fields"]["packet"]
    assert (secret["reason"], bytes_of(secret), bytes_of(secret, "head")) == ("secret", b"", b"")


def test_chains_are_followed_where_the_programs_dpdk_links_them_and_rte_exit_dumps():
    run(built("tests/dpdk/packets"), *eal(), "--", "moved", status=5)
    _, named = newest_dump()
    assert bytes_of(named["moved"][0]["fields"]["packet"]) == filled(100, 1, 2)
    assert named["lastlap.cause"][0]["fields"]["message"] == "linked in"


def forward(folder, frames, pool, room, retain, *options, env=None):
    command = [built("tests/dpdk/packets"), *eal(*pcap_port(folder, frames), *options), "--"]
    result = run(*command, "forward", pool, room, retain, env=env)
    assert sent(folder) == frames
    status, held = map(int, result.stdout.split())
    whole = check_packets(newest_dump()[1]["dpdk.rx"], frames)[1]
    return -status, held, whole, result.stderr


@pytest.mark.parametrize("env", [{}, {"LD_PRELOAD": PRELOAD}, {"LASTLAP_EXTRA": "dpdk.*:cpu"}])
def test_retention_holds_exactly_the_last_packets_and_gives_them_back(tmp_path, env):
    error, held, whole, _ = forward(tmp_path, numbered(1000), 2047, 2048, 300, env=env)
    assert (error, held, whole[-300:]) == (0, 300, list(range(700, 1000)))


def test_chains_never_make_retention_take_more_than_half_the_pool(tmp_path):
    error, held, whole, _ = forward(tmp_path, numbered(1000), 2047, 256, 1000)
    assert (error, held) == (0, 1023 // 6 * 6)
    assert whole[-170:] == list(range(830, 1000))


def test_retention_is_refused_for_a_small_pool(tmp_path):
    error, held, _, said = forward(tmp_path, numbered(100), 511, 2048, 300)
    assert (error, held) == (errno.ENOBUFS, 0) and "pool packets is too small" in said


def test_retention_is_refused_if_any_port_uses_fast_free(tmp_path):
    other = ["--vdev", "net_null0"]
    env = {"FAST_FREE_PORT": 1}
    error, held, _, said = forward(tmp_path, numbered(100), 2047, 2048, 10, *other, env=env)
    assert (error, held) == (errno.ENOTSUP, 0) and "port 1 uses fast free" in said


@pytest.mark.parametrize("mode", [[], ["-DLAP_DISABLE"], ["-DALLOW_EXPERIMENTAL_API"]])
@pytest.mark.parametrize("compiler", ["gcc -xc -std=gnu11", "clang -xc++ -std=c++17"])
def test_the_header_compiles_without_warnings(compiler, mode):
    need(compiler.split()[0])
    flags = run("pkg-config", "--cflags", "libdpdk").stdout.replace("-I", "-isystem").split()
    source = """
        #include <lastlap/dpdk.h>
        RTE_TRACE_POINT(point, RTE_TRACE_POINT_ARGS(const char *p), lap_trace_point_emit_ref(p, 8);)
        int use(struct rte_mbuf *m)
        {
            LAP_TRACE("a", LAP_MBUF("m", m), LAP_MBUF_WITH("n", m->next, LAP_CHECK));
            point("12345678");
            return lap_dpdk_record_port(0, NULL);
        }"""
    warnings = "-Wall -Wextra -Wshadow -Werror -fsyntax-only".split()
    run(*compiler.split(), *warnings, *mode, *flags, "-I", ROOT / "include", "-", input=source)


def test_the_example_leads_from_its_crash_to_the_drop_on_the_other_lcore(tmp_path):
    run(sys.executable, ROOT / "examples/dpdk/traffic.py", tmp_path / "in.pcap")
    port = f"net_pcap0,rx_pcap={tmp_path}/in.pcap,tx_pcap={tmp_path}/out.pcap"
    run(built("examples/dpdk/forwarder"), *eal("--vdev", port), status=-signal.SIGSEGV)
    _, named = newest_dump()

    (drop,), send = named["forwarder.drop"], named["forwarder.send"][-1]
    address = send["fields"]["packet_mbuf"]["address"]
    assert send["tid"] == named["lastlap.cause"][0]["tid"] != drop["tid"]
    assert drop["fields"]["packet_mbuf"]["address"] == address
    assert b"packet 700" in bytes_of(send["fields"]["packet"], "head")
    assert "send_packet" in lastlap("report").stdout
    life = lastlap("follow", address, dumps()[0]).stdout
    assert life.rindex("dpdk.rx") < life.rindex("forwarder.drop") < life.rindex("forwarder.send")
