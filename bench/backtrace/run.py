"""A backtrace of 20 frames at -O2, beside libunwind's unw_backtrace and glibc's backtrace.

lastlap's figure is the whole tracepoint: clock, unwinding and storing into the ring. The peers only
fill an array. Each run gives the median of 1,000 batches of 200 from one place, so caches are
warm, and the figure is the median of the runs.
"""

from functools import partial

from harness import BUILD, Table, measure, medians, scratch

FOLDER = BUILD / "bench/backtrace"


def nanoseconds(program: str, method: str) -> float:
    return float(measure([FOLDER / program, method], keep_output=True).output)


def main() -> None:
    contenders = {
        "tables": partial(nanoseconds, "tables", "lastlap"),
        "chain": partial(nanoseconds, "chain", "lastlap"),
        "glibc": partial(nanoseconds, "tables", "glibc"),
    }
    if (FOLDER / "libunwind").exists():
        contenders["libunwind"] = partial(nanoseconds, "libunwind", "libunwind")
    with scratch():
        ns = medians(contenders)
    table = Table("A backtrace of 20 frames")
    what = "without frame pointers"
    table.compare(what, "ns", ns["tables"], "unw_backtrace", ns.get("libunwind"), 1)
    table.compare(what, "ns", ns["tables"], "glibc backtrace", ns["glibc"])
    what = "with frame pointers"
    table.compare(what, "ns", ns["chain"], "unw_backtrace", ns.get("libunwind"), 4)
    table.show()


if __name__ == "__main__":
    main()
