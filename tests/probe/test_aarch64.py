"""The same values on AArch64: this machine's tool compiles for a program that qemu-user runs."""

import shutil

import pytest

from support import ROOT, dumps, lastlap, need, run
from support.cross import COMPILER, EMULATOR, cross_recorder
from support.probes import ABORT, line, subject
from support.recording import Dump

EXPECTED = {
    "alloc_page { $order, $zone->bias, str($zone->name), $depth } if $urgent": [[2, -33, "dma", 3]],
    "scale { $tiny, $base, second=(double)$2 }": [[-5, 2.5, 2.5]],
    "many { $b, $g, $8 }": [[-2, -7, 8]],
    "by_value { $point.y, $mixed.weight, $large.words[3], $last }": [[-2, 1.5, 4, 9]],
    "make_mixed.return { $return.weight, $return.count }": [[1.5, 6]],
    "fail_softly.return { $return, errno, bad=*(int *)8192 }": [[-1, 2, None]],
    line("loop") + " { $order, $total } if $order < 3": [[1, 7], [2, 8], [2, 8]],
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_values(level, tmp_path):
    subject("server")
    need("readelf", EMULATOR[0])
    if "INTERP" not in run("readelf", "-l", shutil.which(EMULATOR[0])).stdout:
        pytest.skip("this qemu is linked statically, so `lastlap run` refuses to probe it")
    libraries, program = cross_recorder().parents[1], tmp_path / "values"
    run(COMPILER, "-g", level, ROOT / "tests/probe/values.c", "-o", program)
    probes = "\n".join(f"values!{probe}" for probe in [*EXPECTED, "parse { backtrace }"])
    preload = f"LD_PRELOAD={libraries}/probe/agent/liblastlap-agent.so"
    lastlap("run", "--probe", probes, "--", *EMULATOR, "-E", preload, program, status=ABORT)
    dump = Dump(dumps()[0])
    for probe, rows in EXPECTED.items():
        assert [list(row.values()) for row in dump.fields("probe." + probe.split()[0])] == rows
    frames = dump.values("probe.parse", "backtrace")[0]
    assert [frame["function"] for frame in frames[:2]] == ["parse", "main"]
