"""`pack --encrypt`, decrypted by age."""

import pytest

from export.subjects import pack, record
from support import events, lastlap, need, run


def new_key(path):
    """Writes a secret key, and returns its public one."""
    need("age", "age-keygen")
    run("age-keygen", "-o", path)
    return run("age-keygen", "-y", path).stdout.strip()


def test_each_recipient_can_decrypt_and_nobody_else(tmp_path):
    keys = [new_key(tmp_path / name) for name in ("typed", "listed", "stranger")]
    (tmp_path / "team").write_bytes(f"# support\r\n{keys[1]}\r\n".encode())
    dump = record("crash")
    flags = ["--encrypt", f" {keys[0]}\r", "--encrypt", "team"]
    sealed = tmp_path / lastlap("pack", *flags, dump, cwd=tmp_path).stdout.strip()

    assert sealed.name == f"{dump.name}.tar.zst.age" and sealed.stat().st_mode & 0o777 == 0o600
    for name in ("typed", "listed"):
        run("age", "-d", "-i", tmp_path / name, "-o", tmp_path / f"{name}.tar.zst", sealed)
        assert events(tmp_path / f"{name}.tar.zst") == events(dump)
    run("age", "-d", "-i", tmp_path / "stranger", sealed, status=1)


def test_readers_say_that_a_pack_is_encrypted(tmp_path):
    (tmp_path / "inbox").mkdir()
    key = new_key(tmp_path / "key")
    sealed = pack(record("crash"), tmp_path / "inbox/a.age", "--encrypt", key)
    for command in (["report", sealed], ["triage", sealed.parent]):
        result = lastlap(*command, status=None)
        assert result.returncode and "age -d" in result.stderr


@pytest.mark.parametrize(
    "recipient, cause",
    [
        ("age1typo", "age could not encrypt"),
        ("keys.txt", "neither a public key"),
        ("AGE-SECRET-KEY-1HUSH", "this is a secret one"),
    ],
)
def test_a_bad_recipient_leaves_no_file(tmp_path, recipient, cause):
    need("age")
    (tmp_path / "out").mkdir()
    dump = record("crash")
    result = lastlap("pack", "--encrypt", recipient, dump, cwd=tmp_path / "out", status=None)
    assert result.returncode in (1, 2) and cause in result.stderr and "HUSH" not in result.stderr
    assert not list((tmp_path / "out").iterdir())


def test_without_age_nothing_is_written_in_the_clear(tmp_path):
    key, dump = new_key(tmp_path / "key"), record("crash")
    result = lastlap("pack", "--encrypt", key, "-o", "-", dump, env={"PATH": tmp_path}, status=1)
    assert "needs the program age" in result.stderr and not result.stdout
