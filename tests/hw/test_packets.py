"""`lastlap hw packets`: how buffers are split, and what their packets are."""

import random
import struct

import pytest

from support import corpus, etm, lastlap
from support import perf_data as perf
from support.hw import objects, packet_lines, perf_packets

PSB = b"\x02\x82" * 8
TRACE = etm.SYNC + etm.start(0x400000, 7) + etm.TAKEN * 3


def fragments(path, *options, **settings):
    return objects("packets", path, *options, **settings)


def packets(path, *options, **settings):
    return packet_lines(lastlap("hw", "packets", path, *options, **settings).stdout)


def places(path):
    return [(each["buffer"], each["offset"], each["size"]) for each in fragments(path)]


def coresight(*records, ids=(0x10, 0x12), **options):
    return perf.as_file([perf.etm_info(ids, **options), *records], arch="aarch64")


def intel(*records, **options):
    return perf.as_file([perf.pt_info(**options), *records])


@pytest.mark.parametrize(
    "name, sizes, count",
    [
        ("coresight/arm-single-thread.data", [0x9210], 18358),
        ("coresight/arm-multi-thread.data", [0xCC80, 0x8CB0], 41640),
        ("coresight/simpleperf.data", [0x50, 0x50, 0x50, 0x90], 27),
        ("coresight/simpleperf-unformatted.data", [0x4C], 21),
    ],
)
def test_real_files_split_by_their_aux_records(name, sizes, count):
    found = fragments(corpus(name))
    assert [each["size"] for each in found] == sizes
    assert sum(each["packets"] for each in found) == count


@pytest.mark.parametrize("name", ["arm-single-thread", "arm-multi-thread", "simpleperf"])
def test_real_coresight_packets_equal_perfs(name):
    file = corpus(f"coresight/{name}.data")
    assert packets(file) == perf_packets(file) != []


def test_real_intel_pt_packets_equal_perfs():
    file = corpus("intel-pt/per-cpu.data")
    assert [each["cpu"] for each in fragments(file)] == [0] + [3] * 9
    assert packets(file) == perf_packets(file) != []


def test_real_records_without_data_each_get_a_warning():
    result = lastlap("hw", "packets", corpus("coresight/simpleperf-missing-aux.data"))
    assert result.stdout == "" and result.stderr.count("this AUX record is missing") == 6


def test_every_kind_of_intel_pt_packet_is_worded_as_by_perf(save):
    kinds = "0223 0283 02f3 06 fe 02a3aabbccddee01 0d 2d3412 4d78563412 6d010203040506"
    kinds += " 8d010203040506 cd0102030405060708 313412 213412 3d3412 9901 9906 9900 9921 9922"
    kinds += " 0243030405060708 02c80102030405 02031d01 1901020304050607 02733cb2003001 5948"
    kinds += " 0b 0f12 02c3880102030405060708 021201020304 02b20102030405060708 0262 02e2"
    kinds += " 02c22100000001000000 02228012 02a22104000000 00 00 00 00 00 00 00 00 00 02ff 06"
    file = save(intel(perf.auxtrace(PSB + bytes.fromhex(kinds))))
    assert packets(file, status=3) == perf_packets(file)
    assert len(packets(file, status=3)) > 37


def test_a_seam_gives_bad_sequences_unsplit_and_none_split(save):
    # The first stretch is cut after the first byte of an A-Sync; the second starts in mid-packet.
    first = etm.frames(0x10, TRACE + b"\0\0")
    second = etm.frames(0x10, b"\x55\xf7" + TRACE)
    records = perf.aux(0, len(first)), perf.aux(len(first), len(second))
    file = save(coresight(*records, perf.auxtrace(first + second)))
    assert any("I_BAD_SEQUENCE" in line for line in packets(file, "--no-split", status=3))
    assert [each["errors"] for each in fragments(file)] == [0, 0]
    assert packets(file) == perf_packets(file)
    assert sum("I_ADDR_CTXT" in line for line in packets(file)) == 2


def test_an_intel_pt_seam_hides_no_packet(save):
    first, second = PSB + b"\x02\x23\x19\x01", b"\x06\x06\x06\x06\x06\x06" + PSB
    records = perf.aux(0, len(first), perf.TRUNCATED), perf.aux(len(first), len(second))
    file = save(intel(*records, perf.auxtrace(first + second)))
    assert sum("TNT" in line for line in packets(file)) == 6
    assert sum("TNT" in line for line in packets(file, "--no-split")) == 0


def test_fragments_come_in_file_order_with_headings_and_running_indexes(save):
    data = etm.frames(0x10, TRACE)
    size = len(data)
    records = [
        perf.aux(0, size, cpu=1),
        perf.aux(4096 + size, size, perf.TRUNCATED),
        perf.aux(4096, size),
    ]
    records += [
        perf.aux(4096, 0),
        perf.auxtrace(data * 2 + bytes(32), 4096),
        perf.auxtrace(data, cpu=1),
    ]
    file = save(coresight(*records))
    assert places(file) == [(0, 4096, size), (0, 4096 + size, size), (1, 0, size)]
    assert [each["truncated"] for each in fragments(file)] == [False, True, False]
    text = lastlap("hw", "packets", file).stdout
    assert text.count(f". ... CoreSight ETMV4I Trace data: size {size:#x} bytes\n") == 3
    starts = [line.split(";")[0] for line in packet_lines(text) if "I_ASYNC" in line]
    assert starts == ["\tIdx:4096", f"\tIdx:{4096 + size}", "\tIdx:0"]


def test_indexes_go_beyond_32_bits(save):
    data = etm.frames(0x10, TRACE)
    file = save(coresight(perf.aux(5 << 32, len(data)), perf.auxtrace(data, 5 << 32)))
    assert packets(file)[0].startswith(f"\tIdx:{5 << 32};")


def test_a_threads_buffer_matches_on_the_thread_whatever_the_cpu(save):
    records = [
        perf.aux(0, 16, tid=8, cpu=1),
        perf.aux(0, 24, tid=7, cpu=0),
        perf.aux(24, 8, tid=7, cpu=1),
    ]
    records += [perf.auxtrace(bytes(32), cpu=-1, tid=tid) for tid in (7, 8)]
    assert places(save(intel(*records))) == [(0, 0, 24), (0, 24, 8), (1, 0, 16)]


def test_a_snapshots_record_marks_the_end_and_is_clamped(save):
    records = [perf.aux(1064, 4096, perf.OVERWRITE), perf.aux(2048, 16, perf.OVERWRITE)]
    records += [perf.auxtrace(bytes(64), 1000), perf.auxtrace(bytes(64), 2000)]
    assert places(save(intel(*records, snapshot=True))) == [(0, 1000, 64), (1, 2032, 16)]


def test_a_wrapped_ring_may_start_in_the_middle_of_a_packet(save):
    file = save(intel(perf.auxtrace(b"\x02\xff\xcd" + PSB + b"\x02\x23"), snapshot=True))
    assert [line.split()[-1] for line in packets(file)][-2:] == ["PSB", "PSBEND"]


@pytest.mark.parametrize("seed", range(5))
def test_the_first_buffer_that_holds_a_record_wins(seed, save):
    chance = random.Random(seed)

    def owner():
        return chance.choice([-1, 0, 1]), chance.randrange(3)

    buffers = [(*owner(), 8 * chance.randrange(30), 8 * chance.randrange(1, 12)) for _ in range(40)]
    records = [
        (*owner(), 8 * chance.randrange(40), 8 * chance.randrange(1, 9), chance.choice([0, 2]))
        for _ in range(200)
    ]
    expected = []
    for cpu, tid, offset, size, flags in records:
        for index, (its_cpu, its_tid, start, length) in enumerate(buffers):
            kept = min(size, length) if flags else size
            first = offset - kept if flags else offset
            if (
                its_tid == tid if its_cpu < 0 else its_cpu == cpu
            ) and start <= first <= start + length - kept:
                expected.append((index, first, kept))
                break
    described = {index for index, _, _ in expected}
    expected += [(index, *each[2:]) for index, each in enumerate(buffers) if index not in described]
    content = [
        perf.aux(offset, size, flags, 1, tid, cpu) for cpu, tid, offset, size, flags in records
    ]
    content += [perf.auxtrace(bytes(size), offset, cpu, tid) for cpu, tid, offset, size in buffers]
    assert sorted(places(save(intel(*content)))) == sorted(expected)


def test_a_hundred_thousand_records_find_their_buffers(save):
    count = 100_000
    records = [perf.aux(16 * index, 16, cpu=index % 2) for index in reversed(range(count))]
    records += [perf.auxtrace(PSB + bytes(8), 16 * index, index % 2) for index in range(count)]
    output = lastlap("hw", "packets", "--json", save(intel(*records)), timeout=60).stdout
    assert output.count('"size":16,"packets":1,') == count


@pytest.mark.parametrize("ete", [False, True])
@pytest.mark.parametrize("raw", [False, True])
def test_framed_and_raw_trace_give_the_same_packets(ete, raw, save):
    trace = TRACE + (b"\x88" if ete else b"")
    data = trace if raw else etm.frames(0x12, trace)
    record = perf.aux(0, len(data), perf.RAW * raw, cpu=1)
    file = save(coresight(record, perf.auxtrace(data, cpu=1), ete=ete))
    names = ["I_ASYNC", "I_TRACE_INFO", "I_TRACE_ON", "I_ADDR_CTXT_L_64IS0", *["I_ATOM_F1"] * 3]
    assert [line.split()[1:3] for line in packets(file)] == [
        ["ID:12;", name] for name in names + ["I_TS_MARKER"] * ete
    ]
    assert fragments(file)[0]["protocol"] == ("ete" if ete else "etmv4")


def test_hw_id_records_replace_the_trace_ids_of_the_metadata(save):
    data = etm.frames(0x03, TRACE)
    records = perf.aux(0, len(data)), perf.auxtrace(data)
    assert packets(save(coresight(*records))) == []
    assert len(packets(save(coresight(perf.hw_id(1, 3), *records)))) == 7


def test_a_file_that_is_cut_short_gives_what_it_has(save):
    data = etm.frames(0x10, TRACE)
    records = [perf.aux(len(data) * index, len(data)) for index in range(3)]
    whole = coresight(*records, perf.auxtrace(data * 3))
    file = save(whole[: whole.index(data) + len(data) + 20])
    found = fragments(file, status=3)
    assert [(each["size"], each["truncated"]) for each in found] == [(len(data), False), (20, True)]
    assert found[0]["packets"] == 7
    assert (
        "bytes of this record's data are missing" in lastlap("hw", "packets", file, status=3).stderr
    )


def test_other_kinds_of_trace_are_refused_by_name(save):
    file = save(perf.as_file([perf.record(70, struct.pack("<QQQ", 4, 0, 0))]))
    assert "Arm SPE" in lastlap("hw", "packets", file, status=1).stderr
    assert (
        "no hardware trace"
        in lastlap("hw", "packets", save(perf.as_file([perf.comm(1, 1, "a")])), status=1).stderr
    )
