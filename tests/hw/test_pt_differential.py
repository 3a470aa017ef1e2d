"""Intel PT of random programs: each address that we give ran, and we give each that libipt does.

To try another libipt, put it in LD_LIBRARY_PATH.
"""

import random
import struct

import pytest

from support import BUILD, lastlap, run
from support import perf_data as perf
from support import pt_machine as pt
from support.etm import BASE, START, elf
from support.hw import flow, packet_lines, perf_packets

REFERENCE = BUILD / "tests/hw/pt_reference"
pytestmark = pytest.mark.skipif(not REFERENCE.exists(), reason="it needs x86-64, libipt and Zydis")


def decode(save, code, traces, model=pt.NO_ERRATA, status=0):
    """For each trace, the addresses and the gaps that lastlap gives."""
    program = save(elf(code, machine=62), "program")
    records = [perf.pt_info(), perf.mmap(1, BASE, 1 << 16, 0, str(program))]
    for tid, trace in enumerate(traces, 1):
        records += [perf.aux(0, len(trace), 0, 1, tid), perf.auxtrace(bytes(trace), 0, -1, tid)]
    file = save(perf.as_file(records, cpu_id=f"GenuineIntel,6,{model},0"))
    found = [([], []) for _ in traces]
    for line in flow(file, status=status):
        addresses, gaps = found[line["tid"] - 1]
        gaps.append(line["gap"]) if "gap" in line else addresses.append(int(line["address"], 16))
    return found


def libipt_addresses(save, code, traces, model):
    files = [save(trace, f"{index}.pt") for index, trace in enumerate(traces)]
    lines = run(REFERENCE, model, save(code, "code"), START, *files).stdout.splitlines()
    return [[int(word, 16) for word in line.split()] for line in lines]


def runs(seed, model, new=False, **options):
    chance = random.Random(seed)
    program = pt.Program(chance, new)
    lengths = [chance.randrange(1, 60) for _ in range(60)] + [2500]
    return program, [pt.Run(program, chance, model, steps, new=new, **options) for steps in lengths]


def check(save, seed, model, damage):
    program, made = runs(seed, model, damage=damage)
    traces = [each.trace for each in made]
    ours = decode(save, program.code, [each.trace + each.cut_packet for each in made], model)
    theirs = libipt_addresses(save, program.code, traces, model)
    for each, (addresses, gaps), reference in zip(made, ours, theirs, strict=True):
        assert (addresses, gaps) == (each.ran, each.gaps), each.trace.hex()
        if "missing_code" in gaps:
            rest = iter(addresses)
            assert all(address in rest for address in reference), each.trace.hex()
        else:
            assert reference == addresses, each.trace.hex()


@pytest.mark.parametrize("model", [pt.NO_ERRATA, pt.BROADWELL, pt.SKYLAKE])
@pytest.mark.parametrize("damage", [False, True])
def test_we_give_what_ran_and_all_that_libipt_gives(save, model, damage):
    for seed in range(3):
        check(save, 10 * model + seed, model, damage)


@pytest.mark.long
@pytest.mark.parametrize("model", [pt.NO_ERRATA, pt.BROADWELL, pt.SKYLAKE])
def test_the_same_for_many_more_programs(save, model):
    for seed in range(1000, 1040):
        check(save, seed, model, damage=seed % 2)


@pytest.mark.parametrize("seed", range(2))
def test_newer_instructions_and_packets_are_followed_whatever_libipt_knows(save, seed):
    program, made = runs(seed, pt.NO_ERRATA, new=True)
    assert decode(save, program.code, [each.trace for each in made]) == [
        (each.ran, []) for each in made
    ]


def at(opcode, offset):
    return bytes([3 << 5 | opcode]) + struct.pack("<Q", START + offset)[:6]


def psb(offset):
    return pt.PSB + pt.MODE_64 + at(pt.FUP, offset) + pt.PSBEND


NOPS_AND_JUMP = bytes.fromhex("90 90 90 ffe0 90 0f22d8 90 f30faee0 90 0f05")
OFF = bytes([pt.TIP_OFF])


@pytest.mark.parametrize(
    "trace, offsets, gaps",
    [
        (psb(0) + psb(1) + psb(2) + psb(2) + at(pt.TIP, 14) + OFF, [0, 1, 2, 3, 14, 15], []),
        (psb(0) + at(pt.TIP, 0), [0, 1, 2, 3], []),
        (psb(0) + at(pt.TIP, 0) + psb(2), [0, 1, 2, 3, 0, 1], []),
        (psb(5) + OFF, [5, 6], []),
        (psb(5) + pt.PIP, [5, 6], []),
        (psb(5) + pt.PIP + b"\x02\x12\0\0\0\0", [5, 6, 9, 10], []),
        (psb(3) + at(pt.TIP, 1 << 20) + psb(14) + OFF, [3, 14, 15], ["missing_code"]),
        (psb(0) + psb(2) + pt.OVERFLOW + at(pt.FUP, 15) + OFF, [0, 1, 15], ["overflow"]),
    ],
    ids=["psbs", "end", "end at psb", "cr3 off", "cr3", "ptwrite", "resume at psb", "overflow"],
)
def test_the_flow_goes_as_far_as_the_trace_shows(save, trace, offsets, gaps):
    assert decode(save, NOPS_AND_JUMP, [trace]) == [([START + each for each in offsets], gaps)]


def test_a_call_into_filtered_code_is_not_returned_to_twice(save):
    code = bytes.fromhex("e802000000 0f05 ffd0 c3")  # call 7; syscall; 7: call *rax; ret
    trace = psb(0) + at(pt.TIP_OFF, 1 << 20) + at(pt.TIP_ON, 9) + b"\x06" + OFF
    assert decode(save, code, [trace]) == [([START + each for each in (0, 7, 9, 5)], [])]


def test_an_overflow_right_before_the_psb_at_which_the_work_is_split_is_a_gap(save):
    trace = psb(0) + at(pt.TIP, 0) + bytes(4096) + pt.OVERFLOW + psb(2) + at(pt.TIP, 0)
    assert decode(save, NOPS_AND_JUMP, [trace]) == [
        ([START + each for each in (0, 1, 2, 3, 2, 3)], ["overflow"])
    ]


@pytest.mark.parametrize("packet", [b"\xd9\xc0\x01\0\0", b"\x02\x13\x82\0"], ids=["trig", "cfe"])
def test_a_new_packets_own_fup_is_never_taken_for_an_interrupt(save, packet):
    trace = psb(0) + packet + at(pt.FUP, 1) + at(pt.TIP, 14) + OFF + psb(14) + OFF
    ((addresses, gaps),) = decode(save, NOPS_AND_JUMP, [trace], status=None)
    assert ([each - START for each in addresses], gaps) in [
        ([0, 1, 2, 3, 14, 15, 14, 15], []),  # With a libipt that knows the packet.
        ([14, 15], ["bad_packet"]),
    ]


def test_new_packets_are_listed(save):
    def file_of(trace):
        return save(perf.as_file([perf.pt_info(), perf.auxtrace(pt.PSB + trace)]))

    file = file_of(pt.PAGE_FAULT)
    assert packet_lines(lastlap("hw", "packets", file).stdout) == perf_packets(file)
    assert (
        "TRIG IP:0 MULT:0 TRBV 0x1 ICNT 0" in lastlap("hw", "packets", file_of(pt.TRIG[1])).stdout
    )
