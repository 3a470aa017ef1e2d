"""`run --record io`: the events, the report's sections, and the exports."""

import shutil
import sys

import pytest

from support import dumps, events, lastlap, need, run
from support.recorded import calls, crash, here, record
from support.reports import report, report_text


def text(call):
    return call["data"].get("text")


def test_each_form_of_read_and_write_has_its_data_file_and_caller():
    dump = crash("io", "talker", "files")
    made = [call for call in calls(dump, "io.*") if call["function"] == "files"]
    moved = [(call["name"], call["result"], text(call)) for call in made if "data" in call]
    assert moved == [
        ("io.write", 6, "plain "),
        ("io.write", 10, "two pieces"),
        ("io.write", 1, "P"),
        ("io.read", 5, "Plain"),
        ("io.read", 11, " two pieces"),
        ("io.read", 3, "two"),
        ("io.read", 6, "pieces"),
        ("io.read", -1, None),
    ]
    assert [call["name"] for call in made if "data" not in call] == [
        "io.open",
        "io.close",
        "io.open",
    ]
    assert {call["file"] for call in made[:-2]} == {str(here() / "data")}
    assert [(call["file"], call["errno"]) for call in made[-2:]] == [("", 9), ("missing", 2)]
    assert (here() / "data").stat().st_mode & 0o600 == 0o600


def test_stdio_is_recorded_with_the_programs_own_caller():
    made = [c for c in calls(crash("io", "talker", "streams"), "io.*") if "stream" in c["file"]]
    assert [call["name"] for call in made] == ["io.open", "io.write", "io.read", "io.close"]
    assert text(made[1]) == text(made[2]) == "99 bottles\n"
    assert {call["function"] for call in made} == {"streams"}


def test_a_descriptor_is_named_as_of_each_event():
    writes = calls(crash("io", "talker", "renumbered"), "io.write")
    assert len(writes) == 4 and len({call["fd"] for call in writes}) == 1
    for call in writes:
        assert text(call).removeprefix("to ") in call["file"].removeprefix(str(here()))


def test_datagrams_each_have_their_peer():
    result = record("io", "talker", "datagrams")
    one, other = (f"127.0.0.1:{port}" for port in result.stdout.split())
    made = calls(dumps()[0], "io.send,io.recv")
    out, back = f"udp {one}->{other}", f"udp {other}->{one}"
    assert [(call["file"], call["result"], text(call)) for call in made] == [
        (out, 5, "first"),
        (out, 6, "second"),
        (back, 5, "first"),
        (back, 6, "second"),
        (out, 9, "truncated"),
        (back, 9, "trunc"),
    ]


def test_the_report_shows_the_request_and_wireshark_reads_it():
    port = record("io", "talker", "serve").stdout.strip()
    (dump,) = dumps()
    request = "GET /secret-page HTTP/1.1\r\nHost: example.org\r\n\r\n"
    last = report(dump)["last_input"]
    assert (last["text"], last["reads"]) == (request, 2)
    assert last["file"].startswith(f"tcp 127.0.0.1:{port}->127.0.0.1:")
    assert "GET /secret-page" in report_text(dump).split("\n\n")[1]

    (found,) = lastlap("print", "-w", "data~*example.org*", dump).stdout.splitlines()
    assert r'"/secret-page HTTP/1.1\r\n' in found

    need("tshark")
    lastlap("export", "--to", "pcapng", "-o", here() / "out.pcapng", dump)
    fields = "http.request.uri http.response.code tcp.analysis.flags frame.comment".split()
    shown = [word for field in fields for word in ("-e", field)]
    rows = run(
        "tshark",
        "-r",
        here() / "out.pcapng",
        "-d",
        f"tcp.port=={port},http",
        "-T",
        "fields",
        *shown,
    ).stdout.splitlines()
    cells = [row.split("\t") for row in rows]
    # Newer versions of Wireshark repeat the request's URI in its response.
    columns = list(zip(*(["" if row[1] else row[0], *row[1:]] for row in cells)))
    assert [[cell for cell in column if cell] for column in columns[:3]] == [
        ["/secret-page"],
        ["200"],
        [],
    ]
    assert all(comment.startswith("reconstructed") for comment in columns[3])


def test_scrubbing_removes_data_paths_and_peers():
    need("zstd")
    dump = crash("io", "talker", "serve")
    pack = here() / "pack.tar.zst"
    lastlap("pack", "--scrub", "-o", pack, dump)
    before = b"".join(file.read_bytes() for file in dump.iterdir() if file.is_file())
    after = run("zstd", "-dc", pack, text=False).stdout
    for secret in b"secret-page", b"200 OK", b"127.0.0.1", b"early.conf":
        assert secret in before and secret not in after
    assert [call["result"] for call in calls(pack, "io.recv")] == [4, 4, 44]


@pytest.mark.parametrize("kinds, kept", [("io", 256), ("IO = 2K", 2048), ("io=0", 0)])
def test_the_head_outlives_its_buffer(kinds, kept):
    (read,) = calls(crash(kinds, "talker", "long_input"), "io.read")
    assert read["data"]["length"] == 3000
    assert bytes.fromhex(read["data"].get("head", "")) == b"x" * kept


def test_the_last_line_of_standard_error_is_the_message():
    dump = crash("io", "talker", "last_words")
    found = report(dump)
    assert found["cause"]["message"] == "fatal: table 7 is full"
    assert [line["text"] for line in found["last_lines"]] == [
        "starting up",
        found["cause"]["message"],
    ]
    assert "Last lines of standard error\n" in report_text(dump)


def test_so_is_the_last_line_of_syslog():
    found = report(crash("io", "talker", "logs", env={"LC_ALL": "C"}))
    assert found["cause"]["message"] == "disk one: No space left on device"
    assert found["last_lines"][-1]["source"] == "syslog"


def test_a_flood_of_heap_events_leaves_the_input_history():
    dump = crash("all", "talker", "flood", env={"LASTLAP_RING": "512K"})
    assert [text(call) for call in calls(dump, "io.read")] == [f"request {n}" for n in range(1000)]


def test_constructors_that_run_before_ours_are_recorded():
    made = calls(crash("all", "talker", "early"), "io.*,heap.*")
    early = [call for call in made if call["function"] == "construct"]
    assert [call.get("size") or call["file"] for call in early[-2:]] == [1234, "early.conf"]


@pytest.mark.parametrize("scenario", ["bad_memory", "small_stack", "cancelled", "lookups"])
def test_the_program_notices_nothing(scenario):
    assert record("all", "talker", scenario, status=0).stderr == ""
    assert dumps() == []


def test_a_signal_handler_may_write_at_any_point():
    dump = crash("all", "talker", "interrupted", env={"LASTLAP_RING": "256K"})
    made = calls(dump, "io.write")
    assert {(call["result"], call["file"]) for call in made} == {(4, "/dev/null")}
    assert "write_in_handler" in {call["function"] for call in made}
    assert report(dump)["damage_count"] == 0


def test_children_record_for_themselves_or_not_at_all():
    record("io", "talker", "children")
    written = [[(text(c), c["file"]) for c in calls(dump, "io.write")] for dump in dumps()]
    assert sorted(written) == [
        [("forked", str(here() / "childs"))],
        [("parent", str(here() / "parents"))],
    ]
    assert (here() / "childs").read_text() == "vforkedforked"


HAS_LIBSSL = "import ssl; print(open('/proc/self/maps').read())"
TLS = """
import os, socket, ssl, threading
ours, theirs = socket.socketpair()
server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
client.check_hostname, client.verify_mode = False, ssl.CERT_NONE
for context in server, client:
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("aNULL:!eNULL:@SECLEVEL=0")
peer = threading.Thread(target=lambda: client.wrap_socket(theirs).send(b"open " + b"sesame"))
peer.start()
server.wrap_socket(ours, server_side=True).recv(100)
peer.join()
os.abort()
"""


def test_tls_gives_plain_text_only_on_request():
    """Python opens libssl with a plugin, outside the global scope."""
    python = shutil.which("python3", path="/usr/bin")
    if not python or "libssl" not in run(python, "-c", HAS_LIBSSL, status=None).stdout:
        pytest.skip("no Python with a shared libssl")
    wanted = ["-w", "data~*open sesame*"]
    assert events(*wanted, crash("io", python, "-IS", "-c", TLS)) == []
    made = calls(crash("tls", python, "-IS", "-c", TLS), "io.*", *wanted)
    assert sorted(call["name"] for call in made) == ["io.tls_read", "io.tls_write"]
    assert all(call["file"].startswith("unix ") for call in made)


TWO_READS = """
import os, socket, sys
ours, theirs = socket.socketpair(type=getattr(socket, sys.argv[1]))
theirs.send(b"one")
theirs.send(b"two")
ours.recv(3), ours.recv(3)
os.abort()
"""


@pytest.mark.parametrize(
    "kind, name, text",
    [
        ("SOCK_STREAM", "unix", "onetwo"),
        ("SOCK_DGRAM", "unixgram", "two"),
        ("SOCK_SEQPACKET", "unixgram", "two"),
    ],
)
def test_the_last_input_joins_a_streams_reads_but_not_messages(kind, name, text):
    last = report(crash("io", sys.executable, "-IS", "-c", TWO_READS, kind))["last_input"]
    assert (last["file"].split()[0], last["text"]) == (name, text)


@pytest.mark.parametrize(
    "kinds, complaint",
    [
        ("io,hep", "'hep' is none of io, heap"),
        ("heap=1", "only io takes a size"),
        ("io=1M", "from 0 to 4080"),
        (" ", "name what to record"),
    ],
)
def test_a_bad_kind_is_refused_before_the_command_starts(kinds, complaint):
    assert complaint in record(kinds, "touch", "started", status=125).stderr
    assert not (here() / "started").exists()


def test_a_static_program_gets_a_warning():
    assert "statically linked" in record("all", "static", status=0).stderr


def test_a_report_without_events_says_how_to_get_some():
    lastlap("run", "sh", "-c", "kill -ABRT $$", status=None)
    assert "lastlap run --record all" in report_text(dumps()[0])
    assert report(crash("io", "talker", "files"))["hint"] is None
