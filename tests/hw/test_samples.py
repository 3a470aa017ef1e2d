"""An ordinary perf.data on the timeline, beside `perf script`."""

import re

import pytest

from support import built, events, lastlap, need, run
from support import perf_data as perf
from support import perf_samples as made


@pytest.fixture
def functions(step):
    """The workload, and where two of its functions are mapped."""
    step("crash")  # Skips where it is missing.
    need("nm")
    program = built("tests/hw/workload").resolve()
    rows = [line.split() for line in run("nm", "--defined-only", program).stdout.splitlines()]
    at = {name: made.BASE + int(address, 16) + 4 for address, _, name in rows}
    return program, at["leaf"], at["fibonacci"]


def script(file):
    """Each sample of `perf script`: name, pid, tid, time, the rest of its line, its functions."""
    need("perf")
    fields = ["-F", "comm,pid,tid,time,period,event,ip,sym", "-F", "trace:+trace"]
    output = run("perf", "script", "-f", "--ns", "--no-inline", "-i", file, *fields).stdout
    found = []
    for first, *frames in (part.splitlines() for part in output.strip("\n").split("\n\n")):
        comm, pid, tid, time, rest = re.match(
            r" *(.*?) +(\d+)/(\d+) +([\d.]+): *(.*)", first
        ).groups()
        names = [frame.split(maxsplit=1)[1] for frame in frames]
        found.append((comm, int(pid), int(tid), int(time.replace(".", "")), rest.split(), names))
    return found


def who_and_when(event):
    return event["comm"], event["pid"], event["tid"], event["time_ns"]


def test_samples_and_tracepoints_are_those_of_perf_script(functions, save):
    file = save(made.mixed(*functions))
    *ours, loss = events(file)
    theirs = script(file)
    assert [who_and_when(event) for event in ours] == [each[:4] for each in theirs]
    assert [(each["comm"], each["cpu"]) for each in ours] == [("first", 1)] * 2 + [("second", 0)]
    assert [event["extra"]["functions"] for event in ours] == [
        [None if name == "[unknown]" else name for name in each[5]] for each in theirs
    ]
    clock, _, knock = ours
    assert (clock["name"], theirs[0][4]) == ("cpu-clock", ["250", "cpu-clock:"])
    assert clock["fields"] == {
        "ip": hex(functions[1]),
        "function": "leaf",
        "module": str(functions[0]),
        "period": 250,
    }
    assert clock["extra"]["callchain"] == [hex(address) for address in functions[1:]]
    assert knock["fields"] == {"times": -3, "who": "me"} and knock["name"].endswith("knock")
    assert theirs[2][4][-2:] == ["times=-3", "who=me"]
    assert (loss["name"], loss["time_ns"], loss["fields"]["count"]) == ("lastlap.lost", 5000, 5)


def test_the_processors_record_of_calls_is_the_chain(functions, save):
    file = save(made.with_user_state(*functions))
    (event,) = events(file)
    assert event["extra"]["functions"] == script(file)[0][5] == ["leaf", "fibonacci", "fibonacci"]


def test_a_saved_stack_is_unwound(save):
    need("perf")
    file, options = save(b""), ["-e", "page-faults:u", "-c", 1, "--call-graph", "dwarf", "-N", "-B"]
    program = built("tests/hw/faulter")
    if run("perf", "record", *options, "-o", file, program, status=None).returncode:
        pytest.skip("perf cannot record here")
    ours = [each.get("extra", {}).get("functions", []) for each in events(file)]
    (chain,) = [each for each in ours if each[:1] == ["touch"]]
    assert (chain[:3], chain[-1]) == (["touch", "prepare", "main"], "_start")
    assert chain[:3] in [each[5][:3] for each in script(file)]


def test_compressed_samples_are_the_same(functions, save):
    need("zstd")
    packed = save(made.mixed(*functions, wrap=perf.compressed), "packed")
    assert events(packed) == events(save(made.mixed(*functions)))


def test_kernel_functions_are_named_from_the_cache_even_after_a_reboot(save, tmp_path):
    folder = tmp_path / "cache/[kernel.kallsyms]" / made.KERNEL_ID.hex()
    folder.mkdir(parents=True)
    symbols = {0: "_text", 0x100: "do_fault", 0x200: "_etext"}
    lines = [f"{made.KERNEL + (5 << 20) + at:x} T {name}\n" for at, name in symbols.items()]
    (folder / "kallsyms").write_text("".join(lines))
    file = save(made.mixed("/gone"))
    fields = events("--buildid-dir", tmp_path / "cache", file)[1]["fields"]
    assert (fields["function"], fields["module"]) == ("do_fault", "[kernel.kallsyms]")
    assert "cannot find /gone, so its functions have no names" in lastlap("print", file).stderr


def test_a_short_sample_costs_only_itself(save):
    file = save(made.mixed("/gone", wrap=lambda records: [perf.record(9, bytes(16)), *records]))
    assert len(events(file, status=3)) == 4


def test_every_view_takes_samples_and_the_hardware_commands_say_why_not(save, tmp_path):
    file = save(made.mixed("/gone"))
    assert "cpu-clock" in lastlap("report", "--full", file).stdout
    lastlap("report", "--html", tmp_path / "page.html", file)
    for form in "perfetto", "ndjson":
        lastlap("export", "--to", form, "-o", tmp_path / form, file)
    assert "lastlap print" in lastlap("hw", "flow", file, status=1).stderr


@pytest.mark.parametrize("piped", [False, True])
def test_what_perf_recorded_of_a_real_program_is_read_as_perf_reads_it(functions, piped, save):
    """Page faults, unlike a clock's samples, are certain to happen."""
    need("perf")
    options = ["-e", "page-faults:u", "-c", 1, "-N", "-B", "--no-bpf-event"]
    file = save(b"")
    output = "-" if piped else file
    result = run("perf", "record", *options, "-o", output, functions[0], status=None, text=False)
    if result.returncode:
        pytest.skip("perf cannot record here")
    if piped:
        file.write_bytes(result.stdout)
    ours = [
        f"{each['pid']}/{each['tid']} {each['time_ns']} {each['fields']['ip'][2:]} {each['comm']}"
        for each in events(file)
        if each["name"] != "lastlap.lost"
    ]
    lines = run("perf", "script", "-f", "--ns", "-i", file, "-F", "comm,pid,tid,time,ip").stdout
    theirs = [
        f"{ids} {int(seconds + fraction)} {ip} {comm}"
        for comm, ids, seconds, fraction, ip in re.findall(
            r"(\S+) +(\d+/\d+) +(\d+)\.(\d+): +(\w+)", lines
        )
    ]
    assert sorted(ours) == sorted(theirs) != []
