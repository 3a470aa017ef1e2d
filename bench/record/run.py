"""What an event costs, beside DPDK's rte_trace, LTTng-UST and a bare read of the CPU's counter.

One pinned thread runs all of them in turn, 131,072 events at a time after as many untimed, for 41
rounds; each figure is the median. Every tracer overwrites a 1 MiB buffer, and the event is a u64, a
u32 and a pointer. lastlap is linked as a shared library. A burst is one clocked event and 31 that
read no clock.

shapes.c repeats the comparison with DPDK in five kinds of loop, in bursts and in batches, each at
four alignments and built by both gcc and clang at -O2. Each figure is the median of 31 rounds of
32,768 events, and the table has the worst ratio of the eight builds, and their mean.

For the tails, 250,000 events are timed one by one, packet switches included, as is the first event
of each of 15 new threads, which all get a new buffer; lastlap makes it in pthread_create, untimed.
Each figure is the median of 9 such rounds, and includes the timing itself; the floor shows how
much.
"""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

from harness import BUILD, ROOT, Table, installed, measure, scratch

# Root's session daemon would be the whole machine's. This makes root pass for a user.
AS_USER = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


@contextmanager
def lttng_session(env: dict[str, str]) -> Iterator[None]:
    """A snapshot session, which overwrites in memory, with a session daemon of our own."""
    if not installed("lttng-sessiond"):
        yield
        return
    daemon = subprocess.Popen(
        [*AS_USER, "lttng-sessiond", "--no-kernel", "--quiet"], env={**os.environ, **env}
    )
    try:
        for _ in range(100):
            if (Path(env["LTTNG_HOME"]) / ".lttng/client-lttng-sessiond").exists():
                break
            time.sleep(0.1)
        for command in (
            "create bench --snapshot --no-output",
            "enable-channel -u ring --subbuf-size=256k --num-subbuf=4",
            "enable-event -u -c ring bench:trace",
            "start",
        ):
            measure([*AS_USER, "lttng", "--no-sessiond", *command.split()], env=env)
        yield
    finally:
        daemon.terminate()
        daemon.wait()


def run_events() -> dict[str, float]:
    with scratch() as folder:
        env = {"LTTNG_HOME": str(folder), "XDG_RUNTIME_DIR": str(folder), "HOME": str(folder)}
        with lttng_session(env):
            usage = measure([*AS_USER, BUILD / "bench/record/events"], env=env, keep_output=True)
    return {name: float(value) for name, value in map(str.split, usage.output.splitlines())}


def build_shapes(compiler: str, program: Path) -> None:
    here, library = ROOT / "bench/record", BUILD / "src/record"
    peer = measure(["pkg-config", "--cflags", "--libs", "libdpdk"], keep_output=True).output
    sources = [here / name for name in ("shapes.c", "dpdk_points.c", "with_dpdk.c")]
    flags = ["-O2", "-DALLOW_EXPERIMENTAL_API", f"-I{ROOT / 'include'}", *peer.split()]
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-llastlap"]
    measure([compiler, *sources, *flags, *linking, "-o", program])


def show_shapes() -> None:
    builds: dict[str, list[tuple[float, float, float, str]]] = {}
    for compiler in filter(installed, ("gcc", "clang")):
        with scratch() as folder:
            build_shapes(compiler, folder / "shapes")
            env = {"XDG_RUNTIME_DIR": str(folder)}
            output = measure([*AS_USER, folder / "shapes"], env=env, keep_output=True).output
        for shape, offset, ours, theirs in map(str.split, output.splitlines()):
            row = (float(theirs) / float(ours), float(ours), float(theirs), f"{compiler} +{offset}")
            builds.setdefault(shape, []).append(row)

    table = Table("Each shape of loop, at its worst and on average")
    for shape, rows in builds.items():
        _, our_ns, their_ns, build = min(rows)
        target, what = {"burst": 4, "each": 5}.get(shape, 1), shape.replace("_", " ")
        table.compare(f"{what} ({build})", "ns", our_ns, "DPDK", their_ns, target)
        our_ns, their_ns = mean(row[1] for row in rows), mean(row[2] for row in rows)
        table.compare(f"{what}, mean", "ns", our_ns, "DPDK", their_ns)
    table.show()


def main() -> None:
    ns = run_events()

    table = Table("Recording an event")
    table.compare("LAP_TRACE", "ns", ns["trace"], "DPDK", ns.get("dpdk"), 1)
    table.compare("LAP_TRACE", "ns", ns["trace"], "LTTng", ns.get("lttng"), 8)
    table.compare("LAP_TRACE", "ns", ns["trace"], "the counter alone", ns["floor"], 1 / 1.2)
    table.compare("in bursts of 32", "ns", ns["burst"], "DPDK", ns.get("dpdk"), 4)
    table.compare("LAP_TRACE_EACH of 32", "ns", ns["each"], "DPDK", ns.get("dpdk"), 5)
    table.compare("another flood each lap", "ns", ns["changing"], "one flood", ns["trace"])
    table.compare("one in 1,024 is rare", "ns", ns["rare"], "none is", ns["trace"], 0.97)
    table.compare(
        "1,500 bytes by reference", "ns", ns["packet"], "DPDK copying", ns.get("dpdk_copy"), 10
    )
    table.compare("switched off", "ns", ns["off"], "the counter alone", ns["floor"], 10)
    if "together" in ns:
        table.compare("each of two threads", "ns", ns["together"], "one", ns["alone"], 0.95)
    else:
        table.skip("each of two threads", "there is one CPU")
    table.compare("LAP_PRINTF", "ns", ns["format"], "LAP_TRACE, same fields", ns["fields"], 0.5)
    table.compare("LAP_PRINTF", "ns", ns["format"], "snprintf", ns["snprintf"])
    table.compare("an event and a LAP_EXTRA", "ns", ns["extra"], "LAP_TRACE", ns["trace"], 1 / 1.5)
    table.show()
    if "dpdk" in ns:
        show_shapes()

    tails = Table("The slowest events")
    for key, what in (
        ("p999", "99.9th percentile"),
        ("worst", "worst of 250,000"),
        ("first", "a thread's first, median"),
        ("first_worst", "a thread's first, worst"),
    ):
        for peer, name in (("dpdk", "DPDK"), ("lttng", "LTTng"), ("floor", "the counter alone")):
            target = 1 if peer == "dpdk" and key in ("p999", "first_worst") else None
            tails.compare(what, "ns", ns[f"trace.{key}"], name, ns.get(f"{peer}.{key}"), target)
    tails.show()


if __name__ == "__main__":
    main()
