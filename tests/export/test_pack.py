"""Making packs, and reading ours and other people's."""

import io
import os
import re
import resource
import shutil
import tarfile
import zipfile

import pytest

from export.subjects import pack, record
from support import PLAIN_TOOL, events, lastlap, need, run


@pytest.fixture(autouse=True)
def zstd():
    need("zstd")


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def entry(name, data=b"", **more):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for key, value in more.items():
        setattr(info, key, value)
    return info.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % 512)


def entries_of(dump, folder):
    return b"".join(entry(f"{folder}{name}", data) for name, data in contents(dump).items())


def compress(data):
    return run("zstd", "-c", input=data, text=False).stdout


def make_pack(path, entries):
    path.write_bytes(compress(entries + bytes(1024)))
    return path


def test_a_pack_is_one_private_file_that_tar_unpacks_to_the_dump(tmp_path):
    dump = record("crash")
    (dump / "more").mkdir()
    (dump / "more/é \udcff").write_text("kept")
    (dump / "link").symlink_to("/etc/passwd")
    result = lastlap("pack", f"{dump}/", cwd=tmp_path, preexec_fn=lambda: os.umask(0))
    (dump / "link").unlink()

    assert result.stdout == f"{dump.name}.tar.zst\n"
    assert "link: left out" in result.stderr
    assert (tmp_path / result.stdout.strip()).stat().st_mode & 0o777 == 0o600
    run("tar", "xf", result.stdout.strip(), cwd=tmp_path)
    assert contents(tmp_path / dump.name) == contents(dump)
    assert (tmp_path / dump.name).stat().st_mode & 0o777 == 0o700
    assert (tmp_path / dump.name / "metadata").stat().st_mode & 0o777 == 0o600


def test_every_command_reads_a_pack_as_it_reads_the_dump(tmp_path):
    dump = record("crash")
    packed = pack(dump, tmp_path / "any name")
    (post,) = [event for event in events(dump) if event["name"] == "account.post"]
    for command in (
        ["print", "--json"],
        ["report"],
        ["triage"],
        ["follow", post["fields"]["account"]["address"]],
        ["export", "--to", "perfetto", "-o", "-"],
        ["export", "--to", "core", "-o", "-"],
    ):
        output = lastlap(*command, packed).stdout.replace(f"{packed}/{dump.name}", str(packed))
        assert (
            re.sub(f"'?{re.escape(str(packed))}'?", str(dump), output)
            == lastlap(*command, dump).stdout
        )


@pytest.mark.parametrize("compression", [[], ["--zstd"], ["-Ipzstd"], ["--gzip"], ["--xz"]])
def test_archives_that_tar_made_are_read_too(tmp_path, compression):
    dump = record("crash")
    for arguments in (["-C", dump, "."], ["--format=pax", "--sparse", dump]):
        run("tar", "cf", tmp_path / "archive", *compression, *arguments)
        assert events(tmp_path / "archive") == events(dump)


@pytest.mark.parametrize("folder", ["../escaped/", "{}/escaped/", "link/"])
def test_reading_writes_nothing_anywhere(tmp_path, folder):
    dump = record("crash")
    link = entry("link", type=tarfile.SYMTYPE, linkname=str(tmp_path / "here"))
    packed = make_pack(tmp_path / "pack", link + entries_of(dump, folder.format(tmp_path)))
    (tmp_path / "here").mkdir()
    before = sorted(tmp_path.rglob("*"))

    assert events(packed, cwd=tmp_path / "here", env={"TMPDIR": tmp_path}) == events(dump)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_stored_link_is_not_followed(tmp_path):
    dump = record("crash")
    link = entry("metadata", type=tarfile.SYMTYPE, linkname=str(dump / "metadata"))
    packed = make_pack(tmp_path / "pack", link + entry("process", (dump / "process").read_bytes()))
    assert "ignored metadata" in lastlap("print", packed, status=1).stderr


def test_a_name_that_climbs_is_not_packed_again(tmp_path):
    entries = entries_of(record("crash"), "dump/") + entry("dump/../../x", b"x")
    result = lastlap("pack", "-o", tmp_path / "out", make_pack(tmp_path / "in", entries), status=1)
    assert "lies outside it" in result.stderr


def test_a_cut_pack_gives_what_came_before_the_cut(tmp_path):
    dump = record("spans", LASTLAP_RING="2M")
    packed = pack(dump, tmp_path / "pack")
    packed.write_bytes(packed.read_bytes()[: packed.stat().st_size * 3 // 4])
    result = lastlap("print", "--count", packed, status=3)

    assert "it ends too early" in result.stderr
    assert 50000 < int(result.stdout) < 100000
    # Triage reads no further than the process's own events.
    assert "spans" in lastlap("triage", packed).stdout


def test_a_wrong_checksum_is_damage_and_loses_nothing(tmp_path):
    dump = record("crash")
    packed = pack(dump, tmp_path / "pack")
    data = packed.read_bytes()
    packed.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert "checksum" in lastlap("print", packed, status=3).stderr
    assert events(packed, status=3) == events(dump)


def sparse_bomb():
    archive = io.BytesIO()
    headers = {"GNU.sparse.size": str(1 << 40), "GNU.sparse.map": "0,1"}
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.PAX_FORMAT) as tar:
        info = tarfile.TarInfo("metadata")
        info.size, info.pax_headers = 1, headers
        tar.addfile(info, io.BytesIO(b"x"))
    return compress(archive.getvalue())


BOMBS = {
    "one file": (
        lambda: compress(entry("ring-0", size=1 << 30)) + compress(bytes(1 << 24)) * 64,
        "more than 256 MiB",
    ),
    "holes": (sparse_bomb, "more than 256 MiB"),
    "many entries": (
        lambda: compress(entry("folder", type=tarfile.DIRTYPE) * 1000) * 33,
        "more than 32768 entries",
    ),
    "long name": (lambda: compress(entry("x" * 5000)), "name of 4096 bytes"),
    "zeros after the end": (
        lambda: run("sh", "-c", "head -c 300M /dev/zero | zstd -1", text=False).stdout,
        "more than 256 MiB",
    ),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_bombs_are_refused_in_little_memory(tmp_path, kind):
    make, message = BOMBS[kind]
    (tmp_path / "bomb").write_bytes(make())

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    assert message in run(PLAIN_TOOL, "print", tmp_path / "bomb", status=1, preexec_fn=cap).stderr


def test_streams_hold_no_descriptors(tmp_path):
    dump = record("crash")
    packed = pack(dump, tmp_path / "pack")

    def cap():
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))

    copies = [make_pack(tmp_path / f"{i}", entries_of(dump, "")) for i in range(40)]
    count = lastlap("print", "--count", packed, *copies, preexec_fn=cap).stdout
    assert int(count) == 41 * len(events(dump))


def test_what_is_not_a_dump_is_not_packed(tmp_path):
    (tmp_path / "file").write_text("text")
    for path in (".", "file"):
        assert "not one dump" in lastlap("pack", path, status=1, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.parametrize("form", ["zip", "bztar"])
def test_zip_and_bzip2_are_read_and_triaged(tmp_path, form):
    dump = record("crash")
    (tmp_path / "inbox").mkdir()
    archive = shutil.make_archive(tmp_path / "inbox/sent", form, dump.parent, dump.name)
    if form == "zip":  # As macOS adds to it.
        with zipfile.ZipFile(archive, "a") as file:
            file.writestr(f"__MACOSX/{dump.name}/._metadata", b"\0\5\26\7")
    assert events(archive) == events(dump)
    assert lastlap("triage", tmp_path / "inbox").stdout.startswith("1 dump in 1 group\n")
