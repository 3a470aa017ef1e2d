"""The rings decode at every moment. The checks themselves are in rings.c."""

import platform

import pytest

from support import built, run

RINGS = "tests/record/rings"


def test_a_dump_at_every_wrap_offset_has_the_whole_history():
    shortest = int(run(built(RINGS), "every_offset", env={"LASTLAP_RING": "32K"}).stdout)
    # One packet of the two is always whole, and the events take 45 bytes on average.
    assert shortest >= 16000 // 45


def test_a_mebibyte_holds_sixty_thousand_events_wherever_it_wraps():
    assert int(run(built(RINGS), "every_packet").stdout) >= 60000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it steps by the x86 trap flag")
@pytest.mark.parametrize("handler", ["silent", "injecting"])
def test_the_ring_decodes_after_every_instruction(handler):
    assert int(run(built(RINGS), "single_step", handler, env={"LASTLAP_RING": "32K"}).stdout) > 400
