"""What recording adds to each 1,500-byte packet that is forwarded on net_null, in bursts of 32.

Every packet is recorded twice, at rx and at tx, and the figure is for both together: the time per
packet of the forwarding loop, less that of the same loop with nothing recorded. The peer copies the
packet at the same two places into DPDK's trace buffer. Both have 1 MiB for each thread. The ways
take turns within one process, which gives the median of 200 rounds; the figure is that of the runs.
net_null touches no packet data, so a real port's cache misses are not in these figures.

There are two pools. In the first the mbufs lie one after another, as they do in huge pages. The
second is what --no-huge makes by default: each mbuf starts a page, so all of them share one set of
the first-level cache, and every look at one is a miss, the driver's too.
"""

import os
import statistics

from harness import BUILD, ROUNDS, TOOL, Table, measure, scratch

PROGRAM = BUILD / "bench/dpdk/forward"
EAL = "--no-huge --no-pci --no-telemetry --no-shconf -m 128 --vdev net_null0,size=1500".split()
PEER = "copying through rte_trace"
# An event with the same fields takes 96 bytes, and a ring of 1 MiB is half a packet short of full.
IN_RING_AS_EVENTS = ((1 << 20) - (32 << 10)) // (2 * 96)


def added_once(pool: str) -> dict[str, float]:
    lcores = f"--lcores=0@{max(os.sched_getaffinity(0))}"
    lines = measure([PROGRAM, *EAL, lcores, "--", pool], keep_output=True).output.splitlines()
    ns = {name: float(figure) for name, figure in map(str.split, lines)}
    return {name: figure - ns["plain"] for name, figure in ns.items()}


def added(pool: str) -> dict[str, float]:
    with scratch():
        runs = [added_once(pool) for _ in range(ROUNDS)]
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def packets_in_ring() -> int:
    """Forwarded ones, with their heads, in the snapshot that the program ends with."""
    with scratch() as folder:
        added_once("packed")
        listing = measure([TOOL, "print", folder / "dumps"], keep_output=True).output
    return listing.count(" dpdk.tx ")


def main() -> None:
    table = Table("DPDK: added to each forwarded packet, rx and tx together")
    if not PROGRAM.exists():
        table.skip("recording a port", "built without DPDK")
        table.show()
        return
    packed, paged = added("packed"), added("paged")
    for what, ns, name, target in [
        ("by reference", packed, "reference", 25),
        ("with the 64-byte head", packed, "head", 12),
        ("with a 256-byte head", packed, "long_head", None),
        ("with the head, retaining 1,024", packed, "retained", None),
        ("with the head, and a filter", packed, "filtered", None),
        ("by reference, a page for each mbuf", paged, "reference", None),
        ("with the head, a page for each mbuf", paged, "head", None),
    ]:
        table.compare(what, "ns", ns[name], PEER, ns["rte_trace"], target)
    table.compare(
        "forwarded packets in a ring, with the head",
        "packets",
        packets_in_ring(),
        "as two ordinary events",
        IN_RING_AS_EVENTS,
        2,
        higher_is_better=True,
    )
    table.show()


if __name__ == "__main__":
    main()
