"""Conversations like gdb's and lldb's, as lines of payloads and as framed packets."""

import json

from support.gdb_remote import frame


def trace(name, **arguments):
    return f"jLLDBTrace{name}:" + json.dumps({"type": "intel-pt", **arguments})


CONVERSATIONS = {
    "gdb": [
        "qSupported:multiprocess+;swbreak+;exec-events+", "Hgp1.2", "?", "qC", "qAttached:1", "g",
        "qXfer:features:read:target.xml:0,100", "qXfer:threads:read::10,1000", "Tp1.1",
        "qXfer:auxv:read::0,1000", "qXfer:exec-file:read:1:0,fff", "m1100,40", "M1100,2:0102",
        "qXfer:libraries-svr4:read::0,fff", "P0=0100000000000000", "G" + "00" * 800, "vKill;1",
    ],
    "run": [
        "QPassSignals:e;1e", "Z0,1100,1", "vCont?", "vCont;s:p1.2;C1e:p1.-1", "z0,1100,1", "Hc2",
        "c", "S05", "D;1",
    ],
    "files": [
        "vFile:setfs:0", "vFile:open:2f61,0,1c0", *(f"vFile:pread:{fd},10,2" for fd in range(3, 8)),
        *(f"vFile:{call}:{fd}" for call in ("fstat", "close") for fd in range(3, 8)),
    ],
    "lldb": [
        "QStartNoAckMode", "QThreadSuffixSupported", "QEnableErrorStrings", "qHostInfo", "?",
        "qProcessInfo", "qfThreadInfo", "qsThreadInfo", "qThreadStopInfo2", "p10;thread:0002;",
        "qMemoryRegionInfo:1100", "qMemoryRegionInfo:2800", "vCont;S07:2", "k",
    ],
    "trace": [
        "jLLDBTraceSupported",
        trace("Start", tids=[1, 2], iptTraceSize=4096, enableTsc=True, psbPeriod=None),
        trace("Start", iptTraceSize=4096, processBufferSizeLimit=2**63, perCpuTracing=True),
        trace("GetState"),
        trace("GetBinaryData", kind="iptTrace", tid=2),
        trace("GetBinaryData", kind="perfContextSwitchTrace", cpuId=3),
        trace("GetBinaryData", kind="procfsCpuInfo"),
        trace("Stop", tids=[2]),
    ],
}


def make(folder):
    for name, packets in CONVERSATIONS.items():
        payloads = [packet.encode() for packet in packets]
        # The input's length decides between a dump and a live process.
        (folder / name).write_bytes(b"\n".join(payloads))
        (folder / f"{name}-other").write_bytes(b"\n".join(payloads) + b"\n")
        (folder / f"{name}-framed").write_bytes(b"+".join(map(frame, payloads)) + b"-\x03")
