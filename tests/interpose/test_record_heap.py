"""`run --record heap`, and the diagnoses that it allows."""

import ctypes.util
import re

import pytest

from support import ROOT, events, lastlap, run
from support.recorded import PROGRAMS, calls, crash, here, record
from support.reports import report, report_text

ALLOCATORS = ["glibc", "jemalloc", "tcmalloc_minimal"]


def marked(mark):
    lines = (ROOT / "tests/interpose/misuse.c").read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(rf"mark:.* {mark} ", line))


def site(step):
    return step["stack"][0]["line"]


def with_allocator(name):
    """A prefix that puts it behind lastlap's libraries, as linking with it would."""
    if name == "glibc":
        return []
    library = ctypes.util.find_library(name)
    if not library:
        pytest.skip(f"{name} is not installed")
    return ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:{library}" exec "$@"', "sh"]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_the_family_of_malloc(allocator):
    dump = crash("heap", *with_allocator(allocator), PROGRAMS / "misuse2", "family")
    made = [call for call in calls(dump, "heap.*") if call["function"] == "family"]
    assert [(call["name"][5:], call.get("size")) for call in made[:7]] == [
        ("malloc", 1001),
        ("calloc", 1002),
        ("memalign", 1024),
        ("memalign", 1004),
        ("memalign", 1005),
        ("resize", None),
        ("realloc", 100006),
    ]
    assert made[5]["address"] == made[0]["address"]
    assert [call["address"] for call in made[7:]] == [made[n]["address"] for n in (6, 1, 2, 3, 4)]


@pytest.mark.parametrize("allocator", [*ALLOCATORS, "plugin"])
def test_each_new_and_delete_is_one_event(allocator):
    if allocator == "plugin":
        dump = crash("heap", "host", PROGRAMS / "liboperators.so", "use_operators")
    else:
        dump = crash("heap", *with_allocator(allocator), PROGRAMS / "operators")
    made = calls(dump, "heap.*")[-10:]
    assert [call["name"][5:] for call in made] == ["new", "delete"] * 4 + ["malloc", "free"]
    assert [call["size"] for call in made[::2]] == [2001, 2002, 2003, 2048, 2005]
    assert [call["address"] for call in made[::2]] == [call["address"] for call in made[1::2]]
    assert {call["function"] for call in made} == {"use_operators"}


@pytest.mark.parametrize("program", ["misuse0", "misuse2"])
@pytest.mark.parametrize(
    "scenario", ["unmapped", "listed", "poisoned", "cleared", "global", "passed_on"]
)
def test_a_use_after_free_is_named_with_its_sites(program, scenario):
    found = report(crash("heap", program, scenario))
    heap = found["heap"]
    assert found["cause"]["diagnosis"] == "use_after_free"
    assert (site(heap["allocated"]), site(heap["freed"])) == (marked("allocated"), marked("freed"))
    assert site(heap["used"]) == marked(scenario)
    assert heap["allocated"]["tid"] == heap["used"]["tid"] != heap["freed"]["tid"]


@pytest.mark.parametrize("program", ["misuse0", "misuse2"])
@pytest.mark.parametrize(
    "scenario",
    ["stale_and_null", "stale_and_wild", "allocated_again", "read_before_free", "failed_realloc"],
)
def test_a_freed_block_that_the_crash_did_not_use_is_not_blamed(program, scenario):
    found = report(crash("heap", program, scenario))
    assert found["cause"]["signal_name"] == "SIGSEGV"
    assert found["heap"] is None
    assert found["cause"]["diagnosis"] == (None if "wild" in scenario else "null_pointer")


def test_a_double_free_is_named_with_both_calls():
    dump = crash("heap", "misuse2", "twice")
    found = report(dump)
    assert found["cause"]["diagnosis"] == "double_free"
    sites = [site(found["heap"][step]) for step in ("allocated", "freed", "freed_again")]
    assert sites == [marked("allocated"), marked("freed"), marked("again")]

    life = lastlap("follow", found["heap"]["address"], dump).stdout
    assert re.findall(r"heap\.\w+", life)[-3:] == ["heap.malloc", "heap.free", "heap.free"]


def test_one_that_the_allocator_misses_is_shown_but_not_blamed():
    found = report(crash("heap", *with_allocator("jemalloc"), PROGRAMS / "misuse2", "twice"))
    assert found["cause"]["diagnosis"] is None
    assert site(found["heap"]["freed_again"]) == marked("again")


def test_backtraces_give_whole_stacks():
    dump = crash("heap", "misuse0", "unmapped", options=["--extra", "heap.*:backtrace"])
    heap = report(dump)["heap"]
    assert [frame["function"] for frame in heap["freed"]["stack"][:2]] == ["expire_session", "reap"]
    assert "backtrace" in events("-e", "heap.free", dump)[-1]["extra"]
    assert re.search(r"freed .* in expire_session .*\n +from reap ", report_text(dump))


def test_a_program_with_a_leak_checker_is_not_blamed_for_the_loaders_blocks():
    program = here() / "checked"
    source = ROOT / "tests/interpose/static.c"
    if run("cc", "-fsanitize=address", source, "-o", program, status=None).returncode:
        pytest.skip("cc has no AddressSanitizer")
    if run(program, status=None).returncode:
        pytest.skip("AddressSanitizer does not run here")
    assert record("all", program, status=0).stderr == ""
