"""Real tracers' traces, read as babeltrace2 reads them."""

import csv
from datetime import datetime

import pytest

from ctf.workloads.producers import record_dpdk, record_lastlap, record_lttng
from support import BUILD, corpus, events, lastlap, need, run
from support.ctf import babeltrace_events, skip_if_babeltrace_aborts

PROGRAMS = BUILD / "tests/ctf/workloads"
TAKEN = {"cpu_id": "cpu", "vpid": "pid", "vtid": "tid", "procname": "comm", "name": "comm"}


def nanoseconds(event):
    if event["time"] is None:
        return event["time_ns"]
    seconds, fraction = event["time"].rstrip("Z").split(".")
    return int(datetime.fromisoformat(seconds + "+00:00").timestamp()) * 10**9 + int(fraction)


def assert_agrees_with_babeltrace(trace):
    ours, theirs = events(trace), babeltrace_events(trace)
    assert [nanoseconds(event) for event in ours] == [event[0] for event in theirs]
    # Events of equal time on different streams may come in either order.
    ours.sort(key=lambda event: (nanoseconds(event) or 0, event["cpu"] or 0))
    theirs.sort(key=lambda event: (event[0] or 0, event[3].get("cpu_id", 0)))
    for mine, (_, name, payload, contexts) in zip(ours, theirs):
        assert (mine["name"], mine["fields"]) == (name, payload)
        rest = mine.get("context", {})
        assert {k: rest[k] if k in rest else mine[TAKEN.get(k, k)] for k in contexts} == contexts
    return ours


def assert_is_the_workload(found, count):
    sequences = [event["fields"]["sequence"] for event in found if event["name"][4:] == "packet"]
    assert sorted(sequences) == sorted([n for n in range(count // 2) if n % 8 != 7] * 2)
    names = {event["fields"]["name"] for event in found if event["name"][4:] == "peer"}
    assert names == {"alpha.example", "b.example", "gamma-7.example"}


def need_workload(name):
    if not (PROGRAMS / f"{name}_workload").exists():
        pytest.skip(f"the headers of {name} were not there at build time")


def test_a_dpdk_trace(tmp_path):
    need_workload("dpdk")
    trace = record_dpdk(PROGRAMS, tmp_path, 1000)
    assert_is_the_workload(events(trace), 1000)
    skip_if_babeltrace_aborts(trace)
    assert_agrees_with_babeltrace(trace)


def test_an_lttng_trace_merges_with_a_dump_on_their_one_clock(tmp_path):
    need_workload("lttng")
    need("lttng", "lttng-sessiond")
    trace = record_lttng(PROGRAMS, tmp_path, 1000, "vpid,vtid,procname,ip")
    found = assert_agrees_with_babeltrace(trace)
    assert_is_the_workload(found, 1000)
    assert len({event["tid"] for event in found}) == 2

    dump = record_lastlap(PROGRAMS, tmp_path, 100)
    assert lastlap("print", dump, trace).stderr == ""
    assert events(dump, trace) == events(trace) + events(dump)


def test_a_trace_converted_by_perf(tmp_path):
    need("perf")
    data, trace = tmp_path / "perf.data", tmp_path / "ctf"
    loop = "i=0; while [ $i -lt 9999 ]; do i=$((i + 1)); done"
    record = "perf record --no-buildid --no-bpf-event -e cpu-clock:u -g -o".split()
    for step in (
        [*record, data, "sh", "-c", loop],
        ["perf", "data", "convert", "--all", "--to-ctf", trace, "-i", data],
    ):
        if (result := run(*step, status=None)).returncode != 0:
            pytest.skip(f"perf cannot do that here: {result.stderr.strip()[:200]}")
    samples = [e for e in assert_agrees_with_babeltrace(trace) if e["name"].startswith("cpu-clock")]
    assert samples
    assert all(sample["tid"] == sample["fields"]["perf_tid"] for sample in samples)


def corpus_counts():
    with corpus("ctf/expected.tsv").open() as table:
        return {row[0]: row[1] for row in list(csv.reader(table, delimiter="\t"))[1:]}


def test_every_trace_of_the_corpus_has_its_number_of_events():
    # babeltrace2 crashes on these two, so they were counted from their bytes.
    counts = {**corpus_counts(), "v1/def-clk-freq": "2", "v1/meta-ctx-sequence": "0"}
    for name, count in counts.items():
        assert lastlap("print", "--count", corpus("ctf") / name).stdout == count + "\n", name


def test_the_ctf1_corpus_has_the_values_and_times_that_babeltrace_finds():
    # These repeat the stream of succeed1, and differ only in odd metadata.
    repeats = {"v1/succeed2", "v1/succeed3", "v1/warnings", "v1/env-warning"}
    for name, count in corpus_counts().items():
        if count not in ("-", "0") and name not in repeats:
            assert_agrees_with_babeltrace(corpus("ctf") / name)


def test_the_ctf2_corpus_has_the_events_of_its_ctf1_twins():
    compared = 0
    for trace in sorted(corpus("ctf/v2").iterdir()):
        output = lastlap("print", "--json", trace).stdout
        twin = corpus("ctf/v1") / trace.name
        if twin.exists():
            assert output == lastlap("print", "--json", twin).stdout, trace.name
            compared += 1
    assert compared > 20
