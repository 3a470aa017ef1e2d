"""What probes record, for gcc and clang at -O0 and -O2."""

import json
import platform
import re
import struct

import pytest

from support import ROOT, dumps, events, lastlap, need, run
from support.probes import ABORT, BUILDS, line, probed, subject
from support.recording import Dump

SINGLE = struct.unpack("f", struct.pack("f", 0.1))[0]

# A place, and the fields that gdb can compute too.
SHARED = {
    "alloc_page": "order, urgent, zone->numa_node, zone->ready, zone->level, zone->bias, "
    "zone->state, zone->half, zone->bytes[1], zone->load, zone->corners[1].y, zone->grid[1][2], "
    "zone->next->numa_node, total, depth, limit",
    "scale": "factor, tiny, base, port",
    "many": "a, b, c, d, e, f, g, h",
    "by_value": "point.x, point.y, mixed.weight, mixed.count, large.words[3], last",
    "twice": "amount",
    line("loop"): "i, sum, pages, order, zone->numa_node",
    line("after"): "sum, pages, order, urgent, total",
    line("inlined"): "amount",
}

GDB_SCRIPT = """
import json, gdb
seen = {}
class Recorder(gdb.Breakpoint):
    def stop(self):
        row = []
        for text in PLACES[self.place].split(", "):
            try:
                value = gdb.parse_and_eval(text)
                real = value.type.strip_typedefs().code == gdb.TYPE_CODE_FLT
                row.append(float(value) if real else int(value))
            except gdb.error:
                row.append(None)
        seen.setdefault(self.place, []).append(row)
for place in PLACES:
    Recorder(place).place = place
gdb.execute("run")
print("SEEN", json.dumps(seen))
"""


def rows(dump, name):
    return [list(fields.values()) for fields in dump.fields(f"probe.{name}")]


def alike(ours, theirs):
    return ours == theirs or (isinstance(ours, float) and ours == pytest.approx(theirs, rel=1e-7))


@pytest.mark.parametrize("build", BUILDS)
def test_values_are_those_that_gdb_shows(build, tmp_path):
    need("gdb")
    probes = [f"{place} {{ ${text.replace(', ', ', $')} }}" for place, text in SHARED.items()]
    dump = probed(f"values-{build}", *probes)
    (tmp_path / "script.py").write_text(f"PLACES = {SHARED!r}\n{GDB_SCRIPT}")
    gdb = run("gdb", "-nx", "-batch", "-x", tmp_path / "script.py", subject(f"values-{build}"))
    seen = json.loads(gdb.stdout.split("SEEN")[1])

    compared = 0
    for place, text in SHARED.items():
        assert len(rows(dump, place)) == len(seen[place]) > 0, place
        for ours, theirs in zip(rows(dump, place), seen[place]):
            for name, our, their in zip(text.split(", "), ours, theirs):
                assert our is not None or "O2" in build, (place, name)
                if our is not None and their is not None:
                    assert alike(our, their), (place, name)
                    compared += 1
    assert compared >= 85


@pytest.mark.parametrize("build", BUILDS)
def test_results_and_memory(build):
    dump = probed(
        f"values-{build}",
        "alloc_page.return { $return, $total }",
        "scale.return { $return }",
        "by_value.return { word=$return.words[1] }",
        "make_mixed.return { $return.weight, $return.count }",
        "fail_softly.return { $return, errno }",
        "hand_over.return { $return }",
        "alloc_page { str($zone->name), $zone->tag, short=str($zone->tag, 3), $zone->state, "
        "corner=$zone->corners[$order % 2].y, ref($zone), backtrace } if $order == 1",
        "parse { head=bytes($buf, 3), input=ref($buf, $len, fresh|check), ref($buf) } if $len > 1",
        "scale { $factor, first=$1, second=$2, real=(double)$2 }",
    )
    assert rows(dump, "alloc_page.return") == [[1, 8], [0, 10], [3, 13]]
    assert rows(dump, "scale.return") == [[SINGLE * 2.5 - 5 + 65535]]
    assert dump.result.stdout.split()[0] == "%.17g" % (SINGLE * 2.5 - 5 + 65535)
    # AArch64 passes a large result's address in x8, which the function need not keep or return.
    assert rows(dump, "by_value.return") == [[None if platform.machine() == "aarch64" else 40]]
    assert rows(dump, "make_mixed.return") == [[1.5, 6]]
    assert rows(dump, "fail_softly.return") == [[-1, 2]]
    assert rows(dump, "hand_over.return") == [[None if "O2" in build else -9]]
    assert rows(dump, "scale") == [[SINGLE, -5, 65535, 2.5]]

    (event,) = dump.named("probe.alloc_page")
    page = event["fields"]
    assert (page["name"], page["tag"], page["short"]) == ("dma", "normal-8", "nor")
    assert (page["state"], event["labels"], page["corner"]) == (-1, {"state": "BROKEN"}, -4)
    assert page["zone"]["type"] == "struct zone"
    assert [frame["function"] for frame in page["backtrace"][:2]] == ["alloc_page", "main"]

    (text,) = dump.fields("probe.parse")
    assert bytes.fromhex(text["head"]) == b"GET"
    assert text["input"]["state"] == "intact"
    assert bytes.fromhex(text["input"]["bytes"]) == b"GET /index.html"
    assert text["buf"]["length"] == 15


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_what_is_optimised_out_is_null_everywhere(compiler, tmp_path):
    place = line("dead")
    dump = probed(f"values-{compiler}-O2", f"{place} {{ $dropped, next=$dropped + 1, $total }}")
    assert "'dropped' will be null: it is optimised out" in dump.result.stderr
    assert dump.fields(f"probe.{place}") == [{"dropped": None, "next": None, "total": 13}]
    assert "dropped=null next=null total=13" in lastlap("print", dump.path).stdout
    assert 'dropped = { presence = ( "null"' in run("babeltrace2", dump.path).stdout

    lastlap("pack", "--scrub", dump.path, "-o", tmp_path / "scrubbed.lap")
    (event,) = [e for e in events(tmp_path / "scrubbed.lap") if e["name"].startswith("probe.")]
    assert event["fields"] == dump.fields(f"probe.{place}")[0]


@pytest.mark.parametrize("signals", ["handled", "blocked"])
def test_a_bad_pointer_gives_null_and_the_program_sees_no_fault(signals):
    dump = probed(
        "values-gcc-O2",
        "parse { word=*(u64 *)$buf, text=str($buf), data=bytes($buf, $len), "
        'kept=ref($buf, $len, keep_head|check), same=str($buf, 6) == "xxxxxx" }',
        arguments=[signals],
    )
    *bad, edge, long = dump.fields("probe.parse")
    assert len(bad) == 4
    for fields in bad:
        assert [fields[name] for name in ("word", "text", "data", "same")] == [None] * 4
        assert fields["kept"]["state"] == "unreadable"
    assert (edge["word"], edge["text"], edge["data"]) == (0x7878787878787878, None, "78" * 8)
    assert (edge["same"], edge["kept"]["state"]) == (True, "intact")
    assert long["text"].startswith("x" * 4096) and long["data"] == "78" * 10240
    assert dump.cause["signal"] == -ABORT


CONDITIONS = {
    "$order > 2": [3],
    "$urgent": [2],
    "!$urgent && $order != 1": [3],
    "$zone->state == BUSY || $order == 3": [2, 3],
    "$zone->bias < -32 && $zone->level == 19": [1, 2, 3],
    "$zone->load > 0.09 && $zone->load < $order - 1": [2, 3],
    "$zone->load == 0.1": [],
    'str($zone->name) == "dma" && $zone->tag != "normal"': [1, 2, 3],
    "$zone->next->next->numa_node == 0": [],
    "!($zone->next->next->numa_node == 0)": [],
    "$zone->next->next->numa_node || $order == 2": [2],
    "$zone->next->next == NULL && 6 / ($order - 1) == 3": [3],
    "(unsigned)-$order > 4294967293": [1, 2],
    "($order << 4 | 1) % 3 == 0 && -$order >> 1 == -1": [2],
    "&$zone->corners[$order - 1] - $zone->corners == 1": [2],
    "((struct point *)$zone->grid)->x == 0x20001 && *$zone->name == 'd'": [1, 2, 3],
}


def test_conditions_are_those_of_c():
    probes = [f"alloc_page {{ n={n}, $order }} if {text}" for n, text in enumerate(CONDITIONS)]
    found = rows(probed("values-gcc-O2", *probes), "alloc_page")
    assert {
        text: [o for k, o in found if k == n] for n, text in enumerate(CONDITIONS)
    } == CONDITIONS


def test_a_stripped_program_has_arguments_results_and_exported_variables():
    dump = probed(
        "values-stripped",
        "many { $1, b=(int)$2, g=(int)$7, $8 }",
        "scale { factor=(float)$1, base=(double)$2 }",
        "scale.return { (double)$return }",
        "alloc_page { node=*(int *)$1, name=str(*(char **)($1 + 8)), $total } if (bool)$3",
        "parse.return { $return }",
    )
    assert dump.fields("probe.many") == [{"arg1": 1, "b": -2, "g": -7, "arg8": 8}]
    assert rows(dump, "scale") == [[SINGLE, 2.5]]
    assert rows(dump, "scale.return") == [[SINGLE * 2.5 - 5 + 65535]]
    assert rows(dump, "alloc_page") == [[2, "dma", 8]]
    assert rows(dump, "parse.return") == [[5], [-9]]


def test_a_stripped_programs_variables_come_from_a_debug_dir(tmp_path):
    need("strip")
    whole, program = subject("values-gcc-O0"), tmp_path / "values"
    run("strip", "-o", program, whole)
    command = ["--probe", "many { $b, $g }", "--", program]
    assert "DWARF" in lastlap("run", *command, status=125).stderr
    lastlap("run", "--debug-dir", whole, *command, status=ABORT)
    assert [event["fields"] for event in events("-e", "probe.*", *dumps())] == [{"b": -2, "g": -7}]


@pytest.mark.parametrize("build", BUILDS)
def test_a_marker_gets_its_semaphore_and_its_arguments(build):
    notes = run("readelf", "-n", subject(f"values-{build}")).stdout
    if "stapsdt" not in notes:
        pytest.skip("built without <sys/sdt.h>")
    dump = probed(f"values-{build}", "usdt:shop:sale-done { str($1), $2, $3, $4, $5 }")
    # On AArch64 gcc may place a global by a label that the file does not keep.
    total = None if ":lo12:.LANCHOR" in notes else 13
    assert rows(dump, "sale__done") == [["tea", -3, total, 42, 1.25]]


@pytest.mark.parametrize("build", BUILDS)
def test_cpp_functions_go_by_their_plain_names(build):
    dump = probed(
        f"classes-{build}",
        "Conn::send { $size, $flags, $port, $this->id, $phase, $net::connections, $limit }",
        "net::larger { $first }",
        "greet { $times }",
        "*::gre?t.return",
    )
    assert rows(dump, "Conn::send") == [
        [10, None, 80, 17, 200, 4, 64],
        [None, 3, 80, 17, 200, 4, 64],
    ]
    assert dump.named("probe.Conn::send")[0]["labels"] == {"phase": "open"}
    assert rows(dump, "net::larger") == [[1], [2.5]]
    assert rows(dump, "greet") == [[2]]
    assert rows(dump, "net::greet.return") == [[]]


def has_only_entry_value(program, variable):
    """Whether, as a tracepoint calls the library, DWARF knows only what the caller once passed."""
    need("gdb")
    commands = ["start", "break lap_emit_", "continue", "up", "p/x $pc", f"info address {variable}"]
    output = run("gdb", "-nx", "-batch", *(f"-ex={each}" for each in commands), program).stdout
    call = int(re.search(r"^\$1 = (\w+)", output, re.M)[1], 16) - 1
    ranges = re.findall(r"Range (\w+)-(\w+): .*\n +0: DW_OP_entry_value", output)
    return any(int(start, 16) <= call < int(end, 16) for start, end in ranges)


@pytest.mark.parametrize("build", [*BUILDS, "static"])
def test_extra_appends_variables_to_a_tracepoint(build):
    rules = "mm.pagefault:$numa_node,old=$z->numa_node,$current_node;mm.page*:errno"
    more = "mm.low:str($z.name),backtrace;mm.scan:twice=2*$i"
    options = ["--extra", rules, "--extra", more]
    dump: Dump = probed(f"tracepoints-{build}", options=options, status=0)
    extras = [event["extra"] for event in dump.named("mm.pagefault")]
    found = [(e["numa_node"], e["old"], e["current_node"]) for e in extras]
    if found == [(None, None, 7)] * 3:  # As with clang 19 at -O2.
        program = subject(f"tracepoints-{build}")
        assert has_only_entry_value(program, "z") and has_only_entry_value(program, "numa_node")
    else:
        assert found == [(5, 4, 7), (6, 5, 7), (7, 6, 7)]
    assert all("errno" in extra for extra in extras)
    (note,) = dump.named("mm.low")
    assert note["extra"]["name"] == "dma" and note["extra"]["backtrace"][0]["function"] == "main"
    assert [event["extra"]["twice"] for event in dump.named("mm.scan")] == list(range(0, 6000, 2))
    assert not dump.losses


def test_split_dwarf(tmp_path):
    subject("server")
    run("cc", "-g", "-gsplit-dwarf", ROOT / "tests/probe/values.c", "-o", "values", cwd=tmp_path)
    probe = line("after") + " { $pages, $zone->bias }"
    lastlap("run", "--probe", probe, "--", tmp_path / "values", status=ABORT)
    assert rows(Dump(dumps()[0]), line("after")) == [[2, -33], [4, -33], [8, -33]]
