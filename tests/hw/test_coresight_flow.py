"""CoreSight as instructions: on traces written here for small programs, and on Arm's own."""

import json
import os
import re
import struct
from collections import Counter

import pytest

from support import ROOT, corpus, etm, events, lastlap, need, run
from support import perf_data as perf
from support.etm import BASE, PROGRAM, START, elf, ran, rounds, run_of
from support.hw import addresses, by_thread, flow, gaps, perf_addresses
from support.perf_samples import PID


@pytest.fixture
def recording(save):
    def recording(*records, code=PROGRAM, **options):
        program = save(elf(code), "program")
        process = [
            perf.comm(7, 7, "a"),
            perf.comm(7, 8, "b"),
            perf.mmap(7, BASE, 4096, 0, str(program)),
        ]
        info = [perf.time_conversion(), perf.etm_info([0x10, 0x12], **options)]
        return save(perf.as_file([*info, *process, *records], arch="aarch64"))

    return recording


def described(data, cpu=0, offset=0, flags=0, time=0, tid=7):
    return perf.aux(offset, len(data), flags, 7, tid, cpu, time), perf.auxtrace(
        data, offset, cpu, 7
    )


@pytest.mark.parametrize("ete", [False, True])
@pytest.mark.parametrize("raw", [False, True])
def test_framed_and_raw_trace_give_the_instructions(recording, ete, raw):
    data = run_of(7, 40) if raw else etm.frames(0x10, run_of(7, 40))
    assert addresses(recording(*described(data, flags=perf.RAW * raw), ete=ete)) == {7: ran(40)}


def test_branches_have_their_kinds_and_targets(recording):
    lines = flow("--branches", recording(*described(etm.frames(0x10, run_of(7, 2)))))
    found = [
        (line["kind"], line["target"] and (int(line["target"]["address"], 16) - START) // 4)
        for line in lines
    ]
    assert found == [
        ("start", None),
        *[("call", 5), ("return", 2), ("conditional", 0), ("call", 5), ("return", 2)],
        ("system", None),
    ]


def test_trace_ids_contexts_and_timestamps_sort_out_a_shared_buffer(recording):
    first = etm.frames(
        0x10, run_of(7, 1, time=100) + run_of(8, 2, time=200) + run_of(7, 3, time=500)
    )
    second = etm.frames(0x12, run_of(7, 4, time=300))
    file = recording(*described(first + second), counts_time=True)
    lines = flow(file)
    assert by_thread(lines) == {7: ran(1) + ran(4) + ran(3), 8: ran(2)}
    assert [line["cpu"] for line in lines if line["tid"] == 7] == [0] * 6 + [1] * 21 + [0] * 16
    assert lines[-1]["time_ns"] == perf.nanoseconds(200)


def test_hw_ids_tell_cpus_with_one_trace_id_apart_by_sink(recording):
    ids = perf.hw_id(0, 1, sink=0xA), perf.hw_id(1, 1, sink=0xB)
    first, second = (etm.frames(1, run_of(7 + cpu, 1)) for cpu in (0, 1))
    lines = flow(recording(*ids, *described(first), *described(second, cpu=1)))
    assert Counter((line["tid"], line["cpu"]) for line in lines) == {(7, 0): 6, (8, 1): 6}


def test_without_context_ids_the_record_names_the_thread(recording):
    trace = etm.SYNC + etm.TRACE_ON + b"\x85" + etm.address_bytes(START) + b"\x30" + rounds(1)
    data = etm.frames(0x10, trace) + etm.frames(0x12, trace)
    assert addresses(recording(*described(data, tid=8), config=0)) == {8: ran(1), None: ran(1)}


def test_overflow_missing_code_and_lost_trace_are_gaps(recording):
    away = (
        etm.start(0x900000, 7) + etm.TAKEN + etm.address(0x900100) + etm.TAKEN + etm.address(START)
    )
    trace = run_of(7, 1) + etm.OVERFLOW + run_of(7, 2) + away + rounds(3)
    lines = flow(recording(*described(etm.frames(0x10, trace), flags=perf.TRUNCATED)))
    assert gaps(lines) == ["overflow", "missing_code", "lost"]
    assert by_thread(lines) == {7: ran(1) + ran(2) + ran(3)}


def test_thumb_instructions_have_two_sizes(recording):
    code = b"\x00\xbf\xaf\xf3\x00\x80" * 20 + b"\x70\x47\x00\xbf"  # nop, nop.w, ..., bx lr, nop
    data = etm.frames(0x10, etm.SYNC + etm.start(START, 7, thumb=True) + etm.TAKEN)
    expected = [START + 6 * pair + offset for pair in range(20) for offset in (0, 2)] + [
        START + 120
    ]
    assert addresses(recording(*described(data), code=code)) == {7: expected}


def test_calls_without_timestamps_join_the_timeline_at_their_records_time(recording):
    found = events(recording(*described(etm.frames(0x10, run_of(7, 2)), time=5000)))
    assert [event["span"] for event in found] == ["begin", "begin", "end", "begin", "end"]
    assert {event["time_ns"] for event in found} == {5000}


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """A static AArch64 program, and the address of each instruction that qemu ran of it."""
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    folder = tmp_path_factory.mktemp("emulated")
    program, log = folder / "program", folder / "log"
    run("aarch64-linux-gnu-gcc", "-O2", "-static", "-o", program, ROOT / "tests/hw/arm_program.c")
    options = run("qemu-aarch64", "-h", status=None).stdout
    singly = "-one-insn-per-tb" if "-one-insn-per-tb" in options else "-singlestep"
    run("qemu-aarch64", "-cpu", "cortex-a53", singly, "-d", "exec,nochain", "-D", log, program)
    found = re.findall(r"^Trace .*\[\w+/(\w+)/", log.read_text(), re.MULTILINE)
    return program, [int(address, 16) for address in found]


@pytest.mark.parametrize("raw", [False, True])
def test_a_real_programs_flow_is_what_qemu_ran_and_what_perf_gives(emulated, raw, save):
    program, truth = emulated
    code = program.read_bytes()
    trace = etm.encode(truth, lambda at: struct.unpack_from("<I", code, at - BASE)[0], PID)
    data = trace if raw else etm.frames(0x10, trace)
    process = [perf.comm(PID, PID, "a"), perf.mmap(PID, BASE, len(code), 0, str(program))]
    records = [perf.etm_info([0x10]), *process, perf.aux(0, len(data), perf.RAW * raw, PID, PID)]
    records += [perf.auxtrace(data, cpu=-1, tid=PID), perf.exit(PID)]
    file = save(perf.as_file(records, arch="aarch64"))
    assert len(truth) > 5000 and addresses(file) == {PID: truth}
    if not raw:  # perf 6.1 finds no buffer for the raw record.
        assert perf_addresses(file) == {PID: truth}
    calls = [line["function"] for line in flow("--calls", file)]
    assert calls.count("main") == 1 and calls.count("compare") > 100


@pytest.mark.parametrize(
    "name, counts",
    [
        ("arm-single-thread", {265475: 61432}),
        ("arm-multi-thread", {265811: 57902 + 41699, 265813: 23442, 265814: 23613}),
    ],
)
def test_each_of_arms_threads_has_the_addresses_that_perf_gives(name, counts):
    file, cache = corpus(f"coresight/{name}.data"), os.environ.get("LASTLAP_ARM_BUILDID_DIR")
    if not cache:
        pytest.skip("LASTLAP_ARM_BUILDID_DIR names no build-id cache with Arm's traced executables")
    found = addresses("--buildid-dir", cache, file)
    assert {tid: len(each) for tid, each in found.items()} == counts
    assert found == perf_addresses(file, "--buildid-dir", cache)


def test_without_their_executables_arms_threads_are_still_told_apart():
    lines = flow(corpus("coresight/arm-multi-thread.data"))
    assert set(gaps(lines)) == {"missing_code"}
    threads = {(265811, 1), (265811, 0), (265813, 3), (265814, 2)}
    assert {(line["tid"], line["cpu"]) for line in lines} == threads


def test_the_report_gives_no_time_for_calls_that_have_none(recording):
    for time in 0, 5000:
        file = recording(*described(etm.frames(0x10, run_of(7, 2)), time=time))
        (thread,) = json.loads(lastlap("report", "--json", file).stdout)["threads"]
        assert [call["time_ns"] for call in thread["calls"]] == [None] * 3
        assert "0 ns" not in lastlap("report", file).stdout
