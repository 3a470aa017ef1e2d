"""Clients for `lastlap serve`: a bare one that shows each packet, and the real debuggers."""

import contextlib
import json
import re
import socket
import struct
import subprocess
import tempfile

from support import TOOL, need, run


def frame(payload):
    body = re.sub(rb"[$#}*]", lambda found: b"}" + bytes([found[0][0] ^ 0x20]), payload)
    return b"$%s#%02x" % (body, sum(body) % 256)


class Refused(Exception):
    """An error reply; the argument is its text."""


class Client:
    def __init__(self, connection):
        self.connection = connection
        self.connection.settimeout(60)
        self.received = b""

    def send(self, payload):
        self.connection.sendall(frame(payload.encode() if isinstance(payload, str) else payload))

    def receive(self):
        while not (found := re.search(rb"\$([^#]*)#(..)", self.received)):
            more = self.connection.recv(1 << 20)
            assert more, "the server closed the connection"
            self.received += more
        self.received = self.received[found.end():]
        assert int(found[2], 16) == sum(found[1]) % 256
        return re.sub(rb"(?s)}(.)", lambda escape: bytes([escape[1][0] ^ 0x20]), found[1])

    def ask(self, payload):
        self.send(payload)
        return self.receive().decode("latin-1")

    def interrupt(self):
        self.connection.sendall(b"\x03")
        return self.receive().decode()

    def threads(self):
        return [int(tid, 16) for tid in self.ask("qfThreadInfo")[1:].split(",")]

    def auxiliary_vector(self):
        data = self.ask("qXfer:auxv:read::0,1000")[1:].encode("latin-1")
        return dict(struct.iter_unpack("<QQ", data))

    def trace(self, name, **arguments):
        """Sends one of lldb's trace packets, and returns the reply's bytes."""
        self.send(f"jLLDBTrace{name}:" + json.dumps({"type": "intel-pt", **arguments}))
        reply = self.receive()
        if error := re.fullmatch(rb"E[0-9a-f]{2};([0-9a-f]*)", reply):
            raise Refused(bytes.fromhex(error[1].decode()).decode())
        return reply

    def trace_state(self):
        return json.loads(self.trace("GetState"))


def stop_keys(reply):
    """The keys of a "T" reply, with the signal and the thread as numbers."""
    assert reply[0] == "T", reply
    keys = dict(pair.split(":", 1) for pair in reply[3:].split(";") if pair)
    return {**keys, "signal": int(reply[1:3], 16), "thread": int(keys["thread"], 16)}


@contextlib.contextmanager
def server_process(command, **options):
    """Checks at the end that the server ended well, unless the test has waited for it."""
    with subprocess.Popen([str(word) for word in command], **options) as server:
        try:
            yield server
            assert server.returncode is not None or server.wait(60) == 0
        finally:
            server.kill()


@contextlib.contextmanager
def connected(*arguments, tool=TOOL, **options):
    """A bare client of a server on standard input and output. Its `server` is the process."""
    ours, theirs = socket.socketpair()
    command = [tool, "serve", *arguments]
    with server_process(command, stdin=theirs, stdout=theirs, **options) as server, ours:
        theirs.close()
        client = Client(ours)
        client.server = server
        assert client.ask("QStartNoAckMode") == "OK"
        yield client


@contextlib.contextmanager
def listening(*arguments, tool=TOOL):
    """A server on a free port, which is its `port`."""
    command = [tool, "serve", "--listen", "0", *arguments]
    with server_process(command, stderr=subprocess.PIPE, text=True) as server:
        lines = (re.search(r"listening on 127.0.0.1:(\d+)", line) for line in server.stderr)
        server.port = int(next(filter(None, lines))[1])
        yield server


def output_of(*command):
    both = ["sh", "-c", 'exec "$@" 2>&1', "-"]
    output = run(*both, *command, status=None, stdin=subprocess.DEVNULL).stdout
    print(output)  # pytest shows it if the test fails.
    return output


def gdb(arguments, *commands):
    """All that gdb prints, errors included."""
    need("gdb")
    words = [f"target remote | {TOOL} serve {arguments}", *commands]
    options = [part for word in words for part in ("-ex", word)]
    # Reading the C library's debug information, where it is installed, takes seconds.
    return output_of("gdb", "-nx", "-batch", "-iex", "set debug-file-directory", *options)


def lldb(arguments, *commands, tool=TOOL):
    """All that lldb prints, errors included. It goes on after an error, and quits at the end."""
    need("lldb-22")
    with listening(*arguments, tool=tool) as server, tempfile.NamedTemporaryFile("w") as script:
        print("settings set symbols.enable-external-lookup false", "settings set auto-confirm true",
              f"gdb-remote 127.0.0.1:{server.port}", *commands, sep="\n", file=script, flush=True)
        return output_of("lldb-22", "-x", "-b", "-o",
                         f"command source -e false -c false {script.name}")
