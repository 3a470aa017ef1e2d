"""`follow`: one buffer's life."""

import json

import pytest

from support import built, dumps, events, lastlap, run


@pytest.fixture
def life():
    """A dump, and the address of a 256-byte buffer in it."""
    address = int(run(built("tests/report/crasher"), "use_after_free", status=None).stdout, 16)
    return dumps()[0], address


def follow(address, dump):
    output = lastlap("follow", "--json", address, dump).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize(
    "offset, names",
    [
        (0, ["buffer.alloc", "buffer.fill", "buffer.header", "buffer.free"]),
        (40, ["buffer.alloc", "buffer.fill", "buffer.free", "buffer.use"]),
        (255, ["buffer.alloc", "buffer.fill", "buffer.free"]),
        (256, ["other.alloc"]),
        (-1, []),
    ],
)
def test_it_shows_the_events_that_cover_the_address_on_any_thread(life, offset, names):
    dump, address = life
    expected = [event for event in events(dump) if event["name"] in names]
    assert follow(hex(address + offset), dump) == expected and len(expected) == len(names)


def test_an_address_may_be_spelled_as_other_tools_print_it(life):
    dump, address = life
    expected = lastlap("follow", hex(address), dump).stdout
    assert "buffer.free" in expected
    for spelling in (str(address), f"{address:016x}", f"0X{address:X}"):
        assert lastlap("follow", spelling, dump).stdout == expected
    assert "not an address" in lastlap("follow", "buffer", dump, status=2).stderr
    assert "no event" in lastlap("follow", "0x10", dump).stderr
