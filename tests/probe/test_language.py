"""Probes as people type them, and their mistakes."""

import platform

import pytest

from support import lastlap
from support.probes import line, mistake, probed, subject

SCRIPT = """\
# Pages.
alloc_page {
    node = $zone->numa_node   # A line's end separates fields too.
    $order, $zone->corners[0].x, $zone->corners[1].x,
} IF $order > 1
  && $urgent
*an?.RETURN{$return};fail_softly
"""


@pytest.mark.parametrize(
    "text",
    [
        SCRIPT,
        "\ufeff" + SCRIPT.replace("\n", "\r\n"),
        SCRIPT.replace("\n", "\r").replace(" ", "\t"),
    ],
    ids=["plain", "windows", "returns"],
)
def test_a_file_of_probes(text, tmp_path):
    (tmp_path / "probes").write_bytes(text.encode())
    dump = probed("values-gcc-O2", options=["--probes", tmp_path / "probes"])
    assert [(event["name"], event["fields"]) for event in dump.events] == [
        ("probe.alloc_page", {"node": 2, "order": 2, "x": 1, "x_2": 3}),
        ("probe.many.return", {"return": 18}),
        ("probe.fail_softly", {}),
    ]


MISTAKES = {
    "aloc_page": "1:1: no function 'aloc_page' in values-gcc-O0 or its libraries; "
    "nearest: alloc_page",
    "libc!mallok": "; nearest: malloc",
    "values.c:1": "1:1: no code at 'values.c:1' in values-gcc-O0 or its libraries; "
    "nearest: values.c:",
    "valeus.c:70": "1:1: no code at 'valeus.c:70' in values-gcc-O0 or its libraries; "
    "nearest: values.c",
    "twice.return": "1:1: twice is always inlined",
    "alloc_page { $ordr }": "1:14: no variable 'ordr' at alloc_page; nearest: order",
    "alloc_page { order }": "1:14: a variable takes a dollar: $order",
    "alloc_page { $i }": "1:14: 'i' is in another block",
    "alloc_page { $zone->nuam_node }": "1:21: struct zone has no member 'nuam_node'; "
    "nearest: numa_node",
    "alloc_page { *$zone }": "1:14: this is a whole struct zone: name a member",
    "alloc_page { $return }": "1:14: $return is known only at FUNCTION.return",
    "alloc_page { $4 }": "1:14: alloc_page has no integer or pointer argument $4",
    "alloc_page { str($order) }": "1:18: expected an address, but this is int",
    "alloc_page { ref($zone, 8, frsh) }": "1:28: the flags of ref() are fresh",
    "alloc_page { a=1, a=2 }": "1:19: a second field is named 'a'",
    "alloc_page { $order $urgent }": "1:21: expected ',' or '}', not '$urgent'",
    "alloc_page { $order": "1:20: expected '}', but the text ends",
    "alloc_page if $order = 2": "1:22: a probe cannot assign",
    "alloc_page if $zone->state == BUSSY": "1:31: 'BUSSY' is no enumerator or built-in value; "
    "nearest: BUSY",
    'alloc_page if $zone->tag == "é" && “a”': "1:36: expected a value such as $name, not '“'",
    "alloc_page if " + "(" * 300: "a probe has at most 256 terms",
    "# Nothing.": "it holds no probe",
}


@pytest.mark.parametrize("probe", MISTAKES, ids=lambda text: text[:32])
def test_a_mistake_stops_the_command_from_starting(probe):
    assert MISTAKES[probe] in mistake("values-gcc-O0", "--probe", probe)


def test_a_mistake_in_a_file_has_its_line(tmp_path):
    path = tmp_path / "probes"
    path.write_bytes(b"\xef\xbb\xbfmany\r\n\r\nscale {\r\n\t$factor, $bsae }\r\n")
    assert mistake("values-gcc-O0", "--probes", path).startswith(f"{path}:4:11: no variable 'bsae'")
    path.write_bytes("many\n".encode("utf-16"))
    assert "UTF-16" in mistake("values-gcc-O0", "--probes", path)


def test_mistakes_in_extra_and_without_dwarf():
    said = mistake("tracepoints-gcc-O0", "--extra", "mm.pagefault:errno,$numa_nod")
    assert said.startswith(
        "--extra:1:20: no variable 'numa_nod' at mm.pagefault; nearest: numa_node"
    )
    assert "nearest: mm.pagefault" in mistake("tracepoints-gcc-O0", "--extra", "mm.pagefalt:$z")
    assert "has no DWARF for many, so use $1" in mistake("values-stripped", "--probe", "many {$a}")


def test_list_shows_places_and_their_variables():
    def listed(name, place):
        return lastlap("probe", "--list", subject(name), place).stdout.splitlines()

    head, *variables = listed("values-gcc-O0", "alloc*")
    assert head.startswith("alloc_page  0x") and "values.c:" in head
    assert variables == ["    $zone: struct zone *", "    $order: int", "    $urgent: _Bool"]
    assert "    $dropped: int  (optimised out)" in listed("values-gcc-O2", line("dead"))
    assert [text.endswith("inlined in main") for text in listed("values-gcc-O2", "twice")[::2]] == [
        True
    ] * 2
    # AArch64 passes the address for the result in a register that the function need not keep.
    absent = "  (optimised out)" * (platform.machine() == "aarch64")
    assert listed("classes-gcc-O0", "greet.return")[1] == "    $return: string" + absent
    result = lastlap("probe", "--list", subject("values-stripped"), "mnay", status=1)
    assert "(it has no DWARF); nearest: many" in result.stderr
