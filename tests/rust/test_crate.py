"""The Rust crate, built offline against this build of the library."""

import json
import shutil
import signal

import pytest

from support import BUILD, ROOT, dumps, events, need, run
from support.reports import report, report_text

LIBRARY = BUILD / "src/record"
LINKING = ["-L", str(LIBRARY), "-C", f"link-arg=-Wl,-rpath,{LIBRARY}"]


def rustc(folder, source, *flags, **options):
    need("rustc")
    common = ["rustc", "--edition=2021", "-g", "-Dwarnings", "--out-dir", folder, *flags]
    crate = ["--crate-name=lastlap", "--crate-type=rlib", "-llastlap", ROOT / "rust/src/lib.rs"]
    run(*common, *crate)
    return run(*common, "--extern=lastlap", "-L", folder, *LINKING, source, **options)


def test_cargo_builds_it_offline_and_a_panic_is_dumped_with_its_frame(tmp_path):
    need("cargo")
    crate = shutil.copytree(ROOT / "rust", tmp_path / "crate", ignore=lambda *_: ["target"])
    flags = {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(LINKING), "CARGO_TARGET_DIR": tmp_path}
    run("cargo", "build", "--offline", "--example", "parser", cwd=crate, env=flags)
    assert "out of bounds" in run(tmp_path / "debug/examples/parser", status=101).stderr

    (dump,) = dumps()
    facts = report(dump)
    assert "the len is 5 but the index is 6" in facts["cause"]["message"]
    assert facts["where"]["function"] == "parser::checksum"
    assert facts["annotations"] == {"version": "1.4"}
    assert "|short|" in report_text(dump) and "parse " in report_text(dump)


def test_a_panic_that_aborts_leaves_one_dump(tmp_path):
    rustc(tmp_path, ROOT / "rust/examples/parser.rs", "-Cpanic=abort")
    run(tmp_path / "parser", status=-signal.SIGABRT)
    (dump,) = dumps()
    (note,) = events("-e", "rust.panic", dump)
    assert "the len is 5" in note["fields"]["message"]
    assert report(dump)["where"]["function"] == "parser::checksum"


def test_every_field_has_its_value_and_spans_pair_across_threads(tmp_path):
    rustc(tmp_path, ROOT / "tests/rust/fields.rs", "-O")
    run(tmp_path / "fields")
    (dump,) = dumps()
    found = {}
    for event in events(dump):
        found.setdefault(event["name"], []).append(event["fields"])

    numbers = dict(a=2, b=1, d=2**64 - 1, e=-1, f=-2, g=-3, h=-4, i=0.5, j=True, k="0x10")
    assert found["numbers"] == [{**numbers, "n": n} for n in range(1000)]
    assert len(found["memory"]) == 1000 and len(set(map(json.dumps, found["memory"]))) == 1
    memory, odd = found["memory"][0], found["odd"][0]
    assert (memory["text"], memory["none"], memory["bytes"]) == ("café", "", b"pay".hex())
    assert memory["it"]["bytes"] == b"payload".hex() and odd["it"]["state"] == "intact"
    assert odd["long"] == "x" * 4096 and odd["nul"] == "a"
    assert found["bare"] == [{}] and "early" not in found
    assert "with_stack" in json.dumps(found["stack"])
    assert "id=2" in report_text(dump).split("during")[1].splitlines()[0]


@pytest.mark.parametrize(
    "fields, complaint",
    [("a: String = String::new()", "Field"), (",".join(f"f{n}: u8 = 0" for n in range(17)), "16")],
)
def test_misuse_does_not_compile(tmp_path, fields, complaint):
    (tmp_path / "bad.rs").write_text(f'fn main() {{ lastlap::trace!("e", {fields}); }}')
    assert complaint in rustc(tmp_path, tmp_path / "bad.rs", status=1).stderr
