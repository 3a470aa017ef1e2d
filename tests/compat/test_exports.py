"""The libraries export what the headers declare, each with a version, and nothing else."""

import re

import pytest

from support import BUILD, ROOT, run

HEADERS = {
    "record/liblastlap.so": ["lastlap.h", "lastlap/inline/fields.h", "lastlap/inline/writer.h"],
    "liblastlap-read.so": ["lastlap/read.h", "lastlap/kernel.h"],
    "dpdk/liblastlap-dpdk.so": ["lastlap/dpdk.h"],
}


@pytest.mark.parametrize("library", HEADERS)
def test_the_exports_are_the_declarations(library):
    if not (BUILD / "src" / library).exists():
        pytest.skip(f"{library} is not built")
    text = "".join((ROOT / "include" / name).read_text() for name in HEADERS[library])
    declared = re.findall(r"^LAP_API .*?\b(lap_\w+)(?:\(|;|\s+__attribute__)", text, re.M)
    symbols = run("nm", "-D", "--defined-only", BUILD / "src" / library).stdout
    exported = re.findall(r" [^A] (\w+)(?:@@(\w+))?$", symbols, re.M)
    assert all(version for _, version in exported)
    assert {name for name, version in exported if "PRIVATE" not in version} == set(declared)
