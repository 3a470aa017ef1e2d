"""Intel PT against the truth: the addresses that a real program was single-stepped through."""

import json
import os
import re
import shutil
import struct
import subprocess

import pytest

from support import TOOL, built, corpus, events, lastlap, need, run
from support import perf_data as perf
from support.hw import addresses, by_thread, flow, gaps, lldb_addresses, perf_addresses
from support.stepped import build_id

PSB = b"\x02\x82" * 8


def timed(records, switches=False):
    return perf.as_file(records, perf.TSC, switches)


def main_thread(stepped, *buffers, snapshot=False):
    """A recording with the given trace for the main thread."""
    return timed([perf.pt_info(snapshot=snapshot), *stepped.process_records(), *buffers])


def own_trace(stepped):
    return stepped.read(f"thread-{stepped.pid}.pt")


def buffer(stepped, data, offset=0):
    return perf.auxtrace(data, offset, cpu=-1, tid=stepped.pid)


def is_subsequence(part, whole):
    rest = iter(whole)
    return all(item in rest for item in part)


@pytest.mark.parametrize("what", ["threads", "oddities", "crash"])
def test_lastlap_perf_and_lldb_give_back_the_stepped_addresses(step, what, save, tmp_path):
    stepped = step(what)
    file, bundle = save(timed(stepped.per_thread())), stepped.bundle(tmp_path / "bundle")
    assert addresses(file) == stepped.addresses
    assert addresses(bundle) == stepped.addresses
    assert perf_addresses(file) == stepped.addresses
    assert lldb_addresses(bundle, len(stepped.tids)) == stepped.addresses


def test_all_three_follow_threads_that_migrate(threads, save, tmp_path):
    assert len(threads.tids) == 3
    assert all({cpu for _, cpu, _ in steps} == {0, 1} for steps in threads.steps.values())
    file = save(timed(threads.per_cpu(), switches=True))
    bundle = threads.bundle(tmp_path / "bundle", per_cpu=True)
    assert addresses(file) == threads.addresses
    assert addresses(bundle) == threads.addresses
    assert perf_addresses(file) == threads.addresses
    assert lldb_addresses(bundle, 3) == threads.addresses


@pytest.mark.parametrize("options", [(), ("-q", 7), ("-q", 20, "-p", 1 << 20)])
def test_threads_that_share_a_cpu_between_two_psbs_are_told_apart(step, options, save):
    stepped = step("threads", *options)
    lines = flow(save(timed(stepped.per_cpu(system_wide=True), switches=True)))
    assert by_thread(lines) == stepped.addresses
    assert [line["cpu"] for line in lines] == [
        cpu for tid in sorted(stepped.tids) for _, cpu, _ in stepped.steps[tid]
    ]


def test_a_time_is_that_of_the_latest_timestamp(threads, save):
    lines = flow(save(timed(threads.per_cpu(), switches=True)))
    truth = [tsc for tid in sorted(threads.tids) for _, _, tsc in threads.steps[tid]]
    assert all(0 <= tsc - line["ticks"] <= 3000 for line, tsc in zip(lines, truth, strict=True))
    assert all(line["time_ns"] == perf.nanoseconds(line["ticks"]) for line in lines)
    assert len({line["ticks"] for line in lines}) > len(threads.schedule)


def test_the_reference_gives_the_counter_its_top_byte(step, save):
    stepped = step("crash", "-t", (5 << 56) - 2500)
    trace = perf.auxtrace(
        own_trace(stepped), cpu=-1, tid=stepped.pid, reference=(5 << 56) + 10**6
    )
    ticks = [line["ticks"] for line in flow(save(main_thread(stepped, trace)))]
    assert ticks == sorted(ticks) and ticks[0] < 5 << 56 < ticks[-1] < (5 << 56) + 10**6


def test_without_timestamps_aux_records_name_the_threads(step, save):
    stepped = step("threads", "-t", 0)
    lines = flow(save(perf.as_file(stepped.per_thread())))
    assert by_thread(lines) == stepped.addresses
    assert {line["time_ns"] for line in lines} == {None}
    records = [record for record in stepped.per_cpu() if record[0] != 14]
    assert addresses(save(perf.as_file(records))) == stepped.addresses


@pytest.mark.parametrize("system_wide", [False, True])
def test_what_no_switch_covers_is_shown_as_unattributed(threads, system_wide, save):
    hidden = threads.schedule[4]
    schedule = [quantum for quantum in threads.schedule if quantum != hidden]
    file = save(timed(threads.per_cpu(system_wide, schedule), switches=True))
    expected = {tid: [] for tid in [*threads.tids, None]}
    for tid, steps in threads.steps.items():
        for address, cpu, tsc in steps:
            unknown = cpu == hidden.cpu and hidden.start < tsc < hidden.end
            expected[None if unknown else tid].append(address)
    assert addresses(file) == expected
    result = lastlap("hw", "flow", file)
    assert f"Unknown threads on cpu {hidden.cpu}\n" in result.stdout
    assert f"cpu {hidden.cpu} cannot be attributed to a thread" in result.stderr


def test_trace_that_starts_just_before_its_switch_in_goes_to_the_thread_named_next(threads, save):
    records = [record for record in threads.per_cpu() if record[0] != 14]
    for each in threads.schedule:
        start = perf.nanoseconds(each.start)
        handover = struct.pack("<ii", threads.pid, each.tid)
        records.append(perf.kernel_record(15, handover, 0x2000, 0, 0, start, each.cpu))
        records.append(
            perf.kernel_record(15, bytes(8), 0, threads.pid, each.tid, start + 900, each.cpu)
        )
        records.append(
            perf.switch(threads.pid, each.tid, each.cpu, perf.nanoseconds(each.end), True)
        )
    assert addresses(save(timed(records, switches=True))) == threads.addresses


def test_trace_that_stops_just_after_its_switch_out_stays_with_its_thread(step, save):
    stepped = step("threads", "-p", 32)
    early = [each._replace(end=each.end - 1500) for each in stepped.schedule]
    assert addresses(save(timed(stepped.per_cpu(schedule=early), True))) == stepped.addresses


def test_trace_from_before_lost_switch_records_is_not_guessed_at(threads, save):
    kept = threads.schedule[6:]
    lost = [
        perf.kernel_record(2, bytes(16), cpu=cpu, time=perf.nanoseconds(start))
        for cpu in (0, 1)
        for start in [min(each.start for each in kept if each.cpu == cpu)]
    ]
    records = threads.per_cpu(system_wide=True, schedule=kept)
    found = addresses(save(timed(records[:1] + lost + records[1:], switches=True)))
    assert len(found.pop(None)) == 6000
    assert found == {tid: truth[2000:] for tid, truth in threads.addresses.items()}


def test_branches_are_those_that_perf_finds(threads, save):
    need("perf")
    file = save(timed(threads.per_thread()))
    output = run("perf", "script", "-f", "-i", file, "--itrace=b", "-F", "tid,ip,addr").stdout
    theirs = [re.findall(r"\w+", line) for line in output.splitlines()]
    theirs = sorted(
        ([int(t), int(a, 16), int(b, 16)] for t, a, b in theirs), key=lambda row: row[0]
    )
    ours = []
    for line in flow("--branches", file):
        ends = [
            int(line["address"], 16),
            int(line["target"]["address"], 16) if line["target"] else 0,
        ]
        ours.append([line["tid"], *(reversed(ends) if line["kind"] == "start" else ends)])
    assert len(ours) > 1000 and ours == theirs


def test_symbols_and_lines_are_those_of_addr2line(threads, save):
    need("addr2line")
    program = str(built("tests/hw/workload").resolve())
    base = min(each.start for each in threads.mappings if each.path == program)
    lines = flow(save(timed(threads.per_thread())))
    ours = {int(each["address"], 16) - base: each for each in lines if each["module"] == program}
    ours = {address: line for address, line in ours.items() if line["file"]}
    answer = run("addr2line", "-f", "-s", "-e", program, *map(hex, ours)).stdout.splitlines()
    assert len(ours) > 100
    assert [line["function"] for line in ours.values()] == answer[::2]
    assert [f"workload.c:{line['line']}" for line in ours.values()] == [
        place.split()[0] for place in answer[1::2]
    ]


@pytest.mark.parametrize("form", ["--instructions", "--branches", "--calls"])
def test_last_is_the_end_of_each_thread(threads, form, save):
    def without_depth(lines, tid):
        return [{**line, "depth": 0} for line in lines if line["tid"] == tid]

    file = save(timed(threads.per_cpu(), switches=True))
    everything = flow(form, file)
    for count in 1, 50, 1501, 4000:
        end = flow(form, "--last", count, file)
        for tid in threads.tids:
            assert without_depth(end, tid) == without_depth(everything, tid)[-count:]


@pytest.mark.parametrize("form", ["--instructions", "--branches", "--calls"])
def test_cpu_selects_what_ran_there(threads, form, save):
    def plain(lines):
        return [{**line, "depth": 0} for line in lines]

    file = save(timed(threads.per_cpu(), switches=True))
    everything = flow(form, file)
    chosen = [line for line in everything if line["cpu"] == 1]
    assert plain(flow(form, "--cpu", "1-3,7", file)) == plain(chosen) != plain(everything)
    assert "no trace of this CPU" in lastlap("hw", "flow", "--cpu", 5, file, status=1).stderr


def test_tid_selects_threads(threads, save):
    file, chosen = save(timed(threads.per_thread())), threads.tids[1:]
    found = addresses("--tid", ",".join(map(str, chosen)), file)
    assert found == {tid: threads.addresses[tid] for tid in chosen}
    assert "no trace of thread 1\n" in lastlap("hw", "flow", "-t", 1, file, status=1).stderr


@pytest.mark.parametrize(
    "wrong", [["--last", 0], ["--tid", "x"], ["--cpu", "3-1"], ["--calls", "--branches"]]
)
def test_wrong_options_are_wrong_usage(wrong):
    assert wrong[0] in lastlap("hw", "flow", *wrong, "perf.data", status=2).stderr


def test_any_number_of_jobs_gives_the_same_output(threads, save):
    file = save(main_thread(threads, buffer(threads, own_trace(threads) * 20)))
    alone = lastlap("hw", "flow", "-j", 1, file).stdout
    assert alone.count("\n") == 1 + 20 * len(threads.addresses[threads.pid])
    assert lastlap("hw", "flow", "-j", 7, file).stdout == alone


def test_a_closed_pipe_ends_the_workers_quietly(threads, save):
    file = save(main_thread(threads, buffer(threads, own_trace(threads) * 2000)))
    command = [TOOL, "hw", "flow", "-j", "4", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1 << 20)
        process.stdout.close()
        assert (process.wait(timeout=60), process.stderr.read()) == (0, b"")


def tree(file):
    """The calls that the workload makes itself, with their depth."""
    lines = flow("--calls", file)
    return [
        (line["depth"], line["function"])
        for line in lines
        if line["from"] and "workload" in line["from"]["module"]
    ]


def test_the_call_tree_keeps_its_shape_through_tail_calls_longjmp_and_signals(step, save):
    calls = tree(save(timed(step("oddities").per_thread())))
    top = next(depth for depth, name in calls if name == "do_oddities")
    names = {"hand_over", "leaf", "bail_out", "fibonacci", "descend"}
    assert [(depth - top, name) for depth, name in calls if name in names] == [
        (1, "hand_over"),
        (1, "leaf"),
        *[(depth, "bail_out") for depth in (1, 2, 3)],
        (1, "leaf"),
        *[(depth, "fibonacci") for depth in (3, 4, 4)],  # In on_signal, in kill.
        *[(depth, "descend") for depth in range(1, 102)],
        (1, "leaf"),
    ]


def test_the_call_tree_reads_as_the_source_does(step, save):
    text = lastlap("hw", "flow", "--calls", save(timed(step("crash").per_thread()))).stdout
    lines = [re.sub(r"^  \d+\.\d{9}  ", "", line) for line in text.splitlines()]
    assert re.fullmatch(r"Thread \d+ \(workload\) of process \d+", lines[0])
    assert "... main" in lines
    assert any(re.fullmatch(r"  sort_numbers \(from workload.c:\d+\)", line) for line in lines)
    assert any(re.fullmatch(r"    \w*qsort \(from .*\)", line) for line in lines)
    assert re.fullmatch(r"  crash \(from workload.c:\d+\)", lines[-2])
    assert re.fullmatch(
        r"  The last instruction is at 0x\w+ crash\+0x\w+ \(workload.c:\d+\)", lines[-1]
    )


def test_calls_join_the_timeline_nested_and_in_order(threads, save):
    found = events(save(timed(threads.per_cpu(), switches=True)))
    assert [event["time_ns"] for event in found] == sorted(event["time_ns"] for event in found)
    stacks, rabbits = {tid: [] for tid in threads.tids}, 0
    for event in found:
        if event["span"] == "begin":
            stacks[event["tid"]].append(event["name"])
            rabbits += event["name"] == "hw:fibonacci"
        else:
            assert stacks[event["tid"]].pop() == event["name"]
    assert rabbits == 177 + 67  # For 10 and for 8.


def test_an_overflow_is_shown_and_decoding_resumes(step, save):
    stepped = step("threads", "-o", 700)
    file = save(timed(stepped.per_cpu(), switches=True))
    lines = flow(file)
    assert by_thread(lines) == stepped.addresses
    assert gaps(lines) == ["overflow"] * 3
    assert lastlap("hw", "flow", file).stdout.count("[gap] overflow") == 3
    assert lastlap("print", file).stdout.count("the processor dropped trace") == 3


def test_decoding_resumes_right_after_missing_code(step, save):
    stepped = step("crash", "-p", 1 << 20)
    libc = next(each for each in stepped.mappings if each.code and "libc" in each.path)
    file = save(timed(stepped.per_thread(rename=lambda path: path.replace("libc.so", "gone.so"))))
    lines = flow(file)
    found, truth = by_thread(lines)[stepped.pid], stepped.addresses[stepped.pid]
    if libc.start <= found[0] < libc.end:
        pytest.skip("this machine finds libc by its build-id")
    assert "missing_code" in gaps(lines) and is_subsequence(found, truth)
    # libc calls this through a pointer, and each of those calls is found although there is no PSB.
    entries = [
        line["address"]
        for line in lines
        if line.get("function") == "compare" and not line["offset"]
    ]
    assert len(entries) == truth.count(int(entries[0], 16)) > 5
    assert re.search("cannot find .*gone.so.* with build-id", lastlap("hw", "flow", file).stderr)


@pytest.mark.parametrize("where", ["--symfs", "--buildid-dir"])
def test_executables_are_found_elsewhere(threads, where, save, tmp_path):
    program = str(built("tests/hw/workload").resolve())
    identity = build_id(program).hex()
    place = "far/workload" if where == "--symfs" else f".build-id/{identity[:2]}/{identity[2:]}/elf"
    (tmp_path / "root" / place).parent.mkdir(parents=True)
    shutil.copy(program, tmp_path / "root" / place)
    file = save(
        timed(threads.per_thread(rename=lambda path: path.replace(program, "/far/workload")))
    )
    assert "missing_code" in gaps(flow(file))
    assert addresses(where, tmp_path / "root", file) == threads.addresses
    if where == "--buildid-dir":
        for command in ["print"], ["report", "--full"]:
            assert "fibonacci" not in lastlap(*command, file).stdout
            assert "fibonacci" in lastlap(*command, where, tmp_path / "root", file).stdout


def test_a_file_with_another_build_id_is_not_used(threads, save):
    program = str(built("tests/hw/workload").resolve())
    mapping = next(each for each in threads.mappings if each.code and each.path == program)
    others = [record for record in threads.per_thread() if program.encode() not in record]
    own = perf.mmap(
        threads.pid, mapping.start, mapping.end - mapping.start, mapping.offset, program
    )
    for identity, usable in (build_id(program), True), (b"\1" * 20, False):
        file = save(perf.as_file([*others, own], build_ids=perf.build_id_entry(program, identity)))
        assert any(line.get("module") == program for line in flow(file)) == usable


def test_mappings_follow_fork_exec_and_replacement(step, save):
    stepped = step("crash")
    pid, truth = stepped.pid, stepped.addresses
    start, end = (perf.nanoseconds(tsc) for tsc in stepped.schedule[0][2:4])
    trace = [perf.pt_info(), buffer(stepped, own_trace(stepped))]
    parent = stepped.process_records(pid=1, time=5) + [perf.fork(pid, pid, 1, time=10)]

    def other_code(owner, time):
        return [perf.mmap(owner, 0, 1 << 47, 0, "/other", time=time)]

    assert addresses(save(timed(trace + parent + other_code(1, 20)))) == truth
    assert addresses(save(timed(trace + parent + [perf.comm(pid, pid, "new", 20, True)]))) == {}
    replaced = (
        other_code(pid, 1) + stepped.process_records(time=start) + other_code(pid, end + 10**9)
    )
    assert addresses(save(timed(trace + replaced))) == truth


@pytest.mark.parametrize("size", [5, 64, 1001])
def test_flow_goes_on_across_buffers_cut_anywhere(threads, size, save):
    data = own_trace(threads)
    # The last piece is so short that it would fit in the padding of the one before.
    tail = len(data) - 6
    edges = [0, *range(max(size, len(PSB)), tail, size), tail, tail + 5, len(data)]
    cuts = [(data[start:end], start) for start, end in zip(edges, edges[1:])]
    buffers = [buffer(threads, piece, at) for piece, at in cuts]
    described = [perf.aux(at, len(piece), 0, threads.pid, threads.pid) for piece, at in cuts]
    for records in buffers, described + buffers:
        assert addresses(save(main_thread(threads, *records))) == {
            threads.pid: threads.addresses[threads.pid]
        }


def test_lost_trace_is_a_gap(threads, save):
    data, truth = own_trace(threads), threads.addresses[threads.pid]
    third = len(data) // 3
    records = [perf.aux(0, third, perf.TRUNCATED, tid=threads.pid), buffer(threads, data[:third])]
    lines = flow(save(main_thread(threads, *records, buffer(threads, data[-third:], third))))
    at = next(index for index, line in enumerate(lines) if "gap" in line)
    found = by_thread(lines)[threads.pid]
    assert gaps(lines) == ["lost"] and 1000 < at < len(found) - 1000
    assert found == truth[:at] + truth[at - len(found) :]
    assert gaps(flow(save(main_thread(threads, *records)))) == ["lost"]


def test_snapshots_start_at_a_psb_and_their_overlap_counts_once(threads, save):
    data, truth = own_trace(threads), threads.addresses[threads.pid]
    third = len(data) // 3
    first, second = buffer(threads, data[37 : 2 * third]), buffer(threads, data[third:])
    lines = flow(save(main_thread(threads, first, second, second, snapshot=True)))
    found = by_thread(lines)[threads.pid]
    assert not gaps(lines) and len(truth) / 2 < len(found) < len(truth)
    assert found == truth[-len(found) :]


def test_a_bad_packet_is_damage_and_the_rest_is_decoded(threads, save):
    data, truth = own_trace(threads), threads.addresses[threads.pid]
    at = data.index(PSB, len(data) // 2)
    file = save(main_thread(threads, buffer(threads, data[:at] + b"\x02\xff" + data[at:])))
    lines = flow(file, status=3)
    found = by_thread(lines)[threads.pid]
    assert gaps(lines) == ["bad_packet"]
    assert len(found) > len(truth) - 200 and is_subsequence(found, truth)


def test_code_that_does_not_fit_is_damage_and_an_endless_loop_ends(save, tmp_path):
    need("gcc")
    (tmp_path / "loop.s").write_text(".globl _start\n_start: nop\njmp _start\n")
    run(
        "gcc",
        "-nostdlib",
        "-static",
        "-Wl,-Ttext=0x401000",
        "-o",
        tmp_path / "loop",
        tmp_path / "loop.s",
    )
    trace = PSB + b"\x99\x01\x7d\x00\x10\x40\0\0\0\x02\x23\x06"
    mapping = perf.mmap(1, 0x401000, 0x1000, 0x1000, str(tmp_path / "loop"))
    lines = flow(
        save(perf.as_file([perf.pt_info(), mapping, perf.auxtrace(trace, cpu=-1, tid=1)])), status=3
    )
    assert gaps(lines) == ["wrong_code"] and len(lines) < 10


def test_a_real_per_cpu_trace_goes_to_the_thread_that_perf_followed():
    result = lastlap("hw", "flow", "--json", corpus("intel-pt/per-cpu.data"))
    lines = [json.loads(line) for line in result.stdout.splitlines()]
    assert {line["tid"] for line in lines} == {3174}
    assert [line["cpu"] for line in lines] == sorted((line["cpu"] for line in lines), reverse=True)
    assert lines[0]["cpu"] == 3 and lines[-1]["cpu"] == 0
    assert "cannot find /usr/bin/coreutils" in result.stderr
    text = lastlap("hw", "flow", corpus("intel-pt/per-cpu.data")).stdout
    assert re.findall("^Thread.*", text, re.MULTILINE) == ["Thread 3174 (echo) of process 3174"]


def test_names_stay_text(threads, save):
    name = os.fsdecode(b"\x1b[2J\xff\n")
    file = save(
        timed(
            threads.per_thread(rename=lambda path: "/" + name)
            + [perf.comm(threads.pid, threads.pid, name, 9)]
        )
    )
    for form in "--instructions", "--calls":
        result = lastlap("hw", "flow", form, file)
        assert "\x1b" not in result.stdout + result.stderr and "(\\x1b[2J\\xff\\n)" in result.stdout
    assert any(line["at"]["module"] == "/\x1b[2J\ufffd\n" for line in flow(file) if line.get("at"))
