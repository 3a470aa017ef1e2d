"""The forms that a recording comes in, whole and damaged."""

import json
import os
import random
import resource
import struct
import threading

import pytest

from support import PLAIN_TOOL, TOOL, events, lastlap, need, run
from support import perf_data as perf
from support.hw import addresses


@pytest.fixture
def crash(step):
    return step("crash")


@pytest.mark.parametrize("kind", [81, 83])
@pytest.mark.parametrize("wrap", [perf.as_file, perf.as_pipe])
def test_compressed_records_are_read(threads, kind, wrap, save):
    need("zstd")
    records = threads.per_cpu()
    for plain in records[-2:], []:
        packed = perf.compressed(records[: len(records) - len(plain)], kind=kind)
        assert addresses(save(wrap(packed + plain, perf.TSC, True))) == threads.addresses


def test_a_file_compressed_whole_is_read_by_every_command(crash, save):
    need("zstd")
    file = save(perf.zstd(perf.as_file(crash.per_thread())), "any name")
    assert addresses(file) == crash.addresses
    assert events(file)[-1]["name"] == "hw:crash"


def test_standard_input_and_fifos_are_read(crash, save, tmp_path):
    content = perf.as_pipe(crash.per_thread())
    expected = lastlap("hw", "flow", save(content), text=False).stdout
    assert expected.count(b"\n") == 1 + len(crash.addresses[crash.pid])
    for name in "-", "/dev/stdin":
        assert lastlap("hw", "flow", name, input=content, text=False).stdout == expected
    os.mkfifo(tmp_path / "fifo")
    threading.Thread(target=(tmp_path / "fifo").write_bytes, args=[content], daemon=True).start()
    assert lastlap("hw", "flow", tmp_path / "fifo", text=False).stdout == expected


def test_perfs_own_pipe_is_read(crash, save):
    need("perf")
    piped = run("perf", "inject", input=perf.as_pipe(crash.per_thread()), text=False).stdout
    assert addresses(save(piped, "piped")) == crash.addresses


def test_a_file_that_perf_never_finished_is_read_to_its_end(crash, save):
    records = crash.per_thread()
    content = bytearray(perf.as_file(records)[: 240 + sum(map(len, records))])
    content[48:56] = bytes(8)
    assert addresses(save(content), status=3) == crash.addresses


def test_a_malformed_record_costs_only_itself(crash, save):
    file = save(perf.as_file([perf.record(10, bytes(40)), *crash.per_thread()]))
    assert addresses(file, status=3) == crash.addresses
    assert (
        f"{file}: offset 240: a record is too short" in lastlap("hw", "flow", file, status=3).stderr
    )


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "neither a perf.data nor"),
        (b"PERFILE2\x68", "ends inside its header"),
        (b"2ELIFREP" + bytes(200), "big-endian"),
        (b"PERFILE2" + struct.pack("<12Q", 104, 128, 2**63, 2**63, *[0] * 8), "list of events"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_name_and_cause(content, cause, save):
    file = save(content)
    for command in "flow", "packets":
        message = lastlap("hw", command, file, status=1).stderr
        assert str(file) in message and cause in message


@pytest.mark.parametrize("seed", range(3))
def test_damage_anywhere_is_survived(threads, seed, save):
    chance, whole = random.Random(seed), perf.as_file(threads.per_cpu(), perf.TSC, True)
    for form in "--instructions", "--branches", "--calls":
        content = bytearray(whole[: chance.randrange(len(whole) * 9 // 10, len(whole))])
        for _ in range(20):
            content[chance.randrange(240, len(content))] = chance.randrange(256)
        result = lastlap("hw", "flow", form, save(content), status=None)
        assert result.returncode in (1, 3) and result.stderr.startswith("lastlap: ")


def test_a_compression_bomb_is_refused_in_little_memory(save):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))

    need("zstd")
    rounds = perf.record(68, bytes(4088)) * 25_000
    for content in perf.as_pipe(perf.compressed([rounds], 60000)), perf.zstd(
        perf.as_pipe([rounds])
    ):
        result = run(PLAIN_TOOL, "hw", "packets", save(content), status=1, preexec_fn=cap_memory)
        assert "to more than" in result.stderr


def test_memory_does_not_grow_with_the_trace(crash, save, tmp_path):
    def peak_kib(copies):
        trace = perf.auxtrace(crash.read(f"thread-{crash.pid}.pt") * copies, cpu=-1, tid=crash.pid)
        file = save(perf.as_file([perf.pt_info(), *crash.process_records(), trace]))
        command = (
            f'exec /usr/bin/time -f %M "{PLAIN_TOOL}" hw flow -j 1 --branches "{file}" >/dev/null'
        )
        return int(run("sh", "-c", command).stderr)

    need("/usr/bin/time")
    assert peak_kib(20_000) < peak_kib(4_000) + 3000


def write(folder, description, encode=lambda text: text.encode()):
    (folder / "trace.json").write_bytes(encode(json.dumps(description, indent=1)))
    return folder


def test_a_bundle_is_named_by_its_folder_or_its_description(crash, tmp_path):
    bundle = crash.bundle(tmp_path / "bundle")
    assert addresses("trace.json", cwd=bundle) == crash.addresses
    (bundle / "trace.json").rename(bundle / "other")
    assert addresses(bundle / "other") == crash.addresses


def test_a_description_may_have_a_bom_and_crlf(crash, tmp_path):
    folder = tmp_path / "bundle"
    write(
        folder,
        crash.description(folder),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    )
    assert addresses(folder) == crash.addresses
    assert events(folder)[-1]["name"] == "hw:crash"


@pytest.mark.parametrize("spell", [str, hex])
def test_numbers_may_be_strings_and_files_may_be_copies(threads, spell, tmp_path):
    folder = tmp_path / "bundle"
    description = threads.description(folder, per_cpu=True)
    description["tscPerfZeroConversion"]["timeZero"] = spell(perf.ZERO)
    description["processes"][0]["threads"] = []
    description["kernel"] = None
    for index, module in enumerate(description["processes"][0]["modules"]):
        (folder / str(index)).symlink_to(module["systemPath"])
        uuid = module["uuid"].upper()
        module.update(systemPath="/gone", file=str(index), uuid=f"{uuid[:8]}-{uuid[8:]}")
        module["loadAddress"] = spell(module["loadAddress"])
    assert addresses(write(folder, description)) == threads.addresses


def test_a_missing_thread_file_costs_only_that_thread(threads, tmp_path):
    bundle = threads.bundle(tmp_path / "bundle")
    (bundle / f"thread-{threads.pid}.pt").unlink()
    assert set(addresses(bundle, status=3)) == set(threads.tids[1:])


@pytest.mark.parametrize(
    "text, cause",
    [
        (
            '{"type": "intel-pt", "processes": [{"pid": 1, "threads": [{}]}]}',
            "processes[0].threads[0].tid is missing",
        ),
        (
            '{"type": "intel-pt", "processes": [{"pid": -1}]}',
            "processes[0].pid is not a whole number",
        ),
        ('{"type": "intel-pt", "cpus": 3}', "cpus is not a list"),
        ('{"type": "other"}', 'type is not "intel-pt"'),
        ('{"type": "intel-pt", ]', "offset 21: bad JSON"),
        ('{"type": "intel-pt"', "ends too early"),
        ('{"type": "intel-pt", "a": ' + "[" * 1000, "nesting too deep"),
        ('{"type": "intel-pt"}' + " " * (16 << 20), "at most 16 MiB"),
    ],
    ids=range(8),
)
def test_a_bad_description_is_refused_with_the_place(text, cause, save):
    file = save(text.encode(), "trace.json")
    message = run(TOOL, "hw", "flow", file.parent, status=1).stderr
    assert str(file) in message and cause in message
