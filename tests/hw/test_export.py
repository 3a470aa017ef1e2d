"""`export --to lldb` and `--to perf`, and hardware trace inside a dump, checked with the peers."""

import json
import shutil

import pytest

from support import built, corpus, dumps, etm, events, lastlap, run
from support import perf_data as perf
from support.hw import addresses, lldb_addresses, packet_lines, perf_addresses, perf_packets
from support.stepped import Stepped


def export(form, source, output, **options):
    lastlap("export", "--to", form, "-o", output, source, **options)
    return output


@pytest.mark.parametrize("per_cpu", [False, True])
def test_lldb_loads_an_exported_perf_data_even_after_a_move(threads, per_cpu, save, tmp_path):
    records = threads.per_cpu() if per_cpu else threads.per_thread()
    bundle = export("lldb", save(perf.as_file(records, perf.TSC, per_cpu)), tmp_path / "bundle")
    bundle = bundle.rename(tmp_path / "moved")
    modules = json.loads((bundle / "trace.json").read_text())["processes"][0]["modules"]
    assert modules and all((bundle / module["file"]).is_file() for module in modules)
    assert lldb_addresses(bundle, 3) == threads.addresses
    assert addresses(bundle) == threads.addresses


@pytest.mark.parametrize("per_cpu", [False, True])
def test_perf_loads_an_exported_bundle(threads, per_cpu, tmp_path):
    file = export("perf", threads.bundle(tmp_path / "bundle", per_cpu), tmp_path / "perf.data")
    assert perf_addresses(file) == threads.addresses
    assert addresses(file) == threads.addresses


def test_perf_loads_a_bundle_that_has_a_conversion_but_no_timestamps(step, tmp_path):
    stepped = step("crash", "-t", 0)
    file = export("perf", stepped.bundle(tmp_path / "bundle"), tmp_path / "perf.data")
    assert perf_addresses(file) == stepped.addresses


@pytest.mark.parametrize("name", ["coresight/simpleperf.data", "intel-pt/per-cpu.data"])
def test_perf_finds_the_same_packets_in_a_real_file_once_exported(name, tmp_path):
    file = export("perf", corpus(name), tmp_path / "perf.data")
    assert perf_packets(file) == packet_lines(lastlap("hw", "packets", corpus(name)).stdout) != []
    flows = [lastlap("hw", "flow", path).stdout for path in (file, corpus(name))]
    assert flows[0] == flows[1]


def test_perf_can_split_a_piped_file_once_it_is_exported(save, tmp_path):
    data = etm.frames(0x10, etm.SYNC + b"\0\0")
    records = [perf.etm_info([0x10]), perf.aux(0, 32), perf.aux(32, 32), perf.auxtrace(data * 2)]
    found = perf_packets(export("perf", save(perf.as_pipe(records)), tmp_path / "out"))
    assert [line.split()[2] for line in found] == ["I_ASYNC", "I_TRACE_INFO"] * 2


def test_what_lldb_cannot_load_is_refused_and_nothing_is_left(threads, save, tmp_path):
    unswitched = [record for record in threads.per_cpu() if record[0] != 14]
    for records, cause in ([perf.etm_info([0x10])], "only Intel PT"), (
        unswitched,
        "context switches",
    ):
        file = save(perf.as_file(records))
        result = lastlap("export", "--to", "lldb", "-o", tmp_path / "bundle", file, status=1)
        assert cause in result.stderr and not (tmp_path / "bundle").exists()


@pytest.fixture
def traced_dump(step, tmp_path):
    """A dump, and in it the trace of what its process did next. The trace names no mappings."""
    step("crash")  # Skips where the tool is missing.
    run(built("tests/hw/pt_record"), "-s", tmp_path, built("tests/hw/workload"), "dump")
    stepped, [dump] = Stepped(tmp_path), dumps()
    assert "holds no hardware trace" in lastlap("hw", "flow", dump, status=1).stderr
    marker = next(event for event in events(dump) if event["name"] == "before.trace")
    zero = (marker["time_ns"] - perf.nanoseconds(stepped.schedule[0].start, 0)) % 2**64
    (dump / "hw").mkdir()
    records = [perf.pt_info(snapshot=True, zero=zero), *stepped.thread_buffers()]
    (dump / "hw/perf.data").write_bytes(perf.as_file(records, perf.TSC))
    return stepped, dump


def test_a_dump_lends_its_trace_its_modules_and_clock(traced_dump, tmp_path):
    stepped, dump = traced_dump
    lastlap("pack", "-o", tmp_path / "pack.tar.zst", dump)
    for path in dump, dump / "hw/perf.data", tmp_path / "pack.tar.zst":
        assert addresses(path) == stepped.addresses
    for path in dump, tmp_path / "pack.tar.zst":
        found = {event["name"]: event for event in events(path)}
        marker, call = found["before.trace"], found["hw:crash"]
        assert 0 < call["time_ns"] - marker["time_ns"] < 100_000 and call["time"] > marker["time"]
        assert (call["pid"], call["comm"]) == (marker["pid"], marker["comm"])


def test_both_peers_load_an_exported_dump(traced_dump, tmp_path):
    stepped, dump = traced_dump
    assert perf_addresses(export("perf", dump, tmp_path / "out.data")) == stepped.addresses
    bundle = export("lldb", dump, tmp_path / "bundle")
    shutil.rmtree(dump)
    assert lldb_addresses(bundle, 1) == stepped.addresses
