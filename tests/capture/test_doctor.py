"""`lastlap doctor --hw`: on the simulated PMU, without a trace unit, and on real hardware."""

from pathlib import Path

import pytest

from support import lastlap, need, run
from support.hw import addresses
from support.simulated_machine import SimulatedMachine

DEVICES = Path("/sys/bus/event_source/devices")
HAS_UNIT = any((DEVICES / name).exists() for name in ("intel_pt", "cs_etm"))


@pytest.fixture
def machine(tmp_path, monkeypatch):
    need("tar", "zstd")
    return SimulatedMachine(tmp_path, monkeypatch)


def examine(machine, tmp_path, *options, status):
    """What it said, and the folder that its file unpacks to."""
    said = run(machine.tool, "doctor", *options, cwd=tmp_path, status=status).stdout
    run("tar", "-xf", said.split("attach ")[1].strip(), cwd=tmp_path)
    return said, tmp_path / "lastlap-hw-test"


@pytest.mark.parametrize("options", [["--hw"], ["--hw=cpu", "-o", "other.tar.zst"]])
def test_a_good_unit_passes_and_its_file_decodes_elsewhere(machine, options, tmp_path):
    machine.set_cpus("0-2")
    said, folder = examine(machine, tmp_path, *options, status=0)
    assert said.startswith("ok    intel_pt") and ("per CPU" in said) == ("--hw=cpu" in options)
    assert "result: ok" in (folder / "report.txt").read_text()

    stepped = [line.split() for line in (folder / "stepped.txt").read_text().splitlines()]
    stepped = [(int(tid), int(address, 16)) for tid, address in stepped]
    known = {address for _, address in stepped}
    found = addresses("--sysroot", folder / "root", folder / "perf.data")
    assert len(stepped) > 2000 and stepped == [
        (tid, address)
        for tid in dict.fromkeys(tid for tid, _ in stepped)
        for address in found[tid]
        if address in known
    ]


def test_a_unit_that_gives_a_wrong_flow_fails(machine, tmp_path):
    machine.set("flips-branches")
    said, folder = examine(machine, tmp_path, "--hw", status=1)
    assert said.startswith("FAIL  intel_pt") and "thread" in said
    assert (folder / "perf.data").exists()


def test_a_unit_that_gives_no_trace_fails(machine, tmp_path):
    machine.set_coresight("etr")
    said, folder = examine(machine, tmp_path, "--hw", status=1)
    assert said.startswith("FAIL  cs_etm") and "has 0 of its" in said
    assert "unit: cs_etm, with a shared sink" in (folder / "report.txt").read_text()


@pytest.mark.parametrize("wrong", [["--hw=all"], ["-o", "file"]])
def test_wrong_options_are_wrong_usage(wrong):
    assert "--hw" in lastlap("doctor", *wrong, status=2).stderr


@pytest.mark.skipif(HAS_UNIT, reason="this machine has a trace unit")
def test_without_a_unit_it_says_why_and_leaves_nothing(tmp_path):
    assert "trace unit" in lastlap("doctor", "--hw", cwd=tmp_path, status=1).stderr
    assert not list(tmp_path.glob("*.zst"))


@pytest.mark.long
@pytest.mark.skipif(not HAS_UNIT, reason="this machine has no Intel PT or CoreSight")
def test_real_hardware_passes(tmp_path):
    assert lastlap("doctor", "--hw", cwd=tmp_path).stdout.startswith("ok")
