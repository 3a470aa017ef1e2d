"""The framing, the packets that real debuggers never get wrong, and the listening port."""

import os
import socket
import subprocess

import pytest

from support import built, dumps, lastlap, run
from support.gdb_remote import Client, connected, frame, listening


@pytest.fixture
def dump():
    run(built("tests/remote/crasher"), "snapshot")
    return dumps()[-1]


def exchange(dump, request, status=0):
    return lastlap("serve", dump, input=request, text=False, status=status).stdout


def test_packets_are_acknowledged_checked_and_repeated(dump):
    attached, one = frame(b"qAttached"), frame(b"1")
    assert exchange(dump, b"+" + attached + b"-+") == b"+" + one + one
    assert exchange(dump, attached[:-1] + b"0" + b"$cut" + attached) == b"-+" + one
    assert exchange(dump, frame(b"QStartNoAckMode") + b"+" + attached + b"-\x03") == (
        b"+" + frame(b"OK") + one
    )


def test_an_unknown_packet_gets_the_empty_reply_and_a_malformed_one_an_error(dump):
    with connected(dump) as client:
        for packet in "", "qNothing", "vMustReplyEmpty", "qCRC:0,1", "Z2,0,1", "qXfer:x:read::0,1":
            assert client.ask(packet) == ""
        for packet in (
            "m", "m0", "m10000000000000000,1", "mffffffffffffffff,ff", "p999", "Hg1", "Hx", "T1",
            "vCont", "vCont;x", "vCont;c:1", "M0,2:00", "qXfer:auxv:read::", "vFile:open:zz",
            "m" * 200000,
        ):
            assert client.ask(packet)[:1] == "E", packet
        assert client.ask("qAttached") == "1"


def test_an_object_is_the_same_in_pieces_of_any_size(dump):
    with connected(dump) as client:
        whole = client.ask("qXfer:threads:read::0,ffffffffffffffff")
        for size in 1, 7, len(whole) - 1:
            pieces = [
                client.ask(f"qXfer:threads:read::{offset:x},{size:x}")
                for offset in range(0, len(whole) - 1, size)
            ]
            assert "".join(piece[0] for piece in pieces) == "m" * (len(pieces) - 1) + "l"
            assert "".join(piece[1:] for piece in pieces) == whole[1:]
        assert client.ask("qXfer:threads:read::ffffffffffffffff,1") == "l"


def test_files_can_be_read_and_not_written(dump, tmp_path):
    def open_file(path, flags=0):
        return client.ask(f"vFile:open:{bytes(path).hex()},{flags:x},0")

    content = bytes(range(256))
    (tmp_path / "file").write_bytes(content)
    os.mkfifo(tmp_path / "fifo")
    with connected(dump) as client:
        fd = open_file(tmp_path / "file")[1:]
        assert client.ask(f"vFile:pread:{fd},ffffffff,1").encode("latin-1") == b"Fff;" + content[1:]
        assert client.ask(f"vFile:close:{fd}") == "F0"
        for reply in (
            client.ask(f"vFile:pread:{fd},1,0"), client.ask("vFile:close:0"),
            open_file(tmp_path / "file", flags=1), open_file(tmp_path / "fifo"),
        ):
            assert reply.startswith("F-1,")


def test_a_client_that_starts_with_another_protocol_is_not_obeyed(dump):
    assert exchange(dump, b"POST / HTTP/1.1\r\n\r\n" + frame(b"qAttached"), status=1) == b""


def listening_addresses(port):
    rows = [line.split() for line in open("/proc/net/tcp")]
    return [row[1] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A"]


def test_the_port_is_on_loopback_and_serves_one_debugger(dump):
    with listening(dump) as server:
        assert listening_addresses(server.port) == [f"0100007F:{server.port:04X}"]
        assert "in use" in lastlap("serve", "--listen", server.port, dump, status=1).stderr
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            assert Client(connection).ask("qAttached") == "1"
            assert listening_addresses(server.port) == []


def test_a_debugger_with_an_ipv6_socket_is_served(dump):
    try:
        connection = socket.socket(socket.AF_INET6)
    except OSError:
        pytest.skip("the kernel has no IPv6")
    with listening(dump) as server, connection:
        connection.connect(("::ffff:127.0.0.1", server.port))
        assert Client(connection).ask("qAttached") == "1"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
@pytest.mark.parametrize("then", ["cat <&3", "true"])
def test_another_user_is_refused_and_the_server_waits_on(dump, then):
    script = f'exec 3<>/dev/tcp/127.0.0.1/$0 && printf %s "$1" >&3 && {then}'
    with listening(dump) as server:
        other = subprocess.run(
            ["bash", "-c", script, str(server.port), frame(b"D")],
            user=65534, cwd="/", capture_output=True,
        )
        assert other.stdout == b""
        assert "refused a connection" in server.stderr.readline()
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            assert Client(connection).ask("qAttached") == "1"
