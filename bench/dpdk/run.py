"""What recording adds to each 1,500-byte packet that is forwarded on net_null, in bursts of 32.

Every packet is recorded twice, at rx and at tx, and the figure is for both together: the time per
packet of the forwarding loop, less that of the same loop with nothing recorded. The peer copies the
packet at the same two places into DPDK's trace buffer. Both have 1 MiB for each thread. The ways
take turns within one process, which gives the best of 200 rounds; the figure is the median of runs.
net_null touches no packet data, so a real port's cache misses are not in these figures.

There are two pools. In the first the mbufs lie one after another, as they do in huge pages. The
second is what --no-huge makes by default: each mbuf starts a page, so all of them share one set of
the first-level cache, and every look at one is a miss, the driver's too.
"""

import os
import statistics

from harness import BUILD, ROUNDS, Table, measure, scratch

PROGRAM = BUILD / "bench/dpdk/forward"
EAL = "--no-huge --no-pci --no-telemetry --no-shconf -m 128 --vdev net_null0,size=1500".split()
PEER = "copying through rte_trace"


def added_once(pool: str) -> dict[str, float]:
    lcores = f"--lcores=0@{max(os.sched_getaffinity(0))}"
    lines = measure([PROGRAM, *EAL, lcores, "--", pool], keep_output=True).output.splitlines()
    ns = {name: float(figure) for name, figure in map(str.split, lines)}
    return {name: figure - ns["plain"] for name, figure in ns.items()}


def added(pool: str) -> dict[str, float]:
    with scratch():
        runs = [added_once(pool) for _ in range(ROUNDS)]
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def main() -> None:
    table = Table("DPDK: added to each forwarded packet, rx and tx together")
    if not PROGRAM.exists():
        table.skip("recording a port", "built without DPDK")
        table.show()
        return
    packed, paged = added("packed"), added("paged")
    for ns, which in [(packed, ""), (paged, ", a page for each mbuf")]:
        table.bound(f"by reference{which}", "ns", ns["reference"], at_most=4)
        table.bound(f"with the 64-byte head{which}", "ns", ns["head"], at_most=12)
    for what, name in [
        ("by reference", "reference"),
        ("with the 64-byte head", "head"),
        ("with a 256-byte head", "long_head"),
        ("with the head, retaining 1,024", "retained"),
    ]:
        table.compare(what, "ns", packed[name], PEER, packed["rte_trace"])
    table.show()


if __name__ == "__main__":
    main()
