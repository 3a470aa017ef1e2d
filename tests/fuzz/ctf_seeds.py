"""Seeds for the CTF targets, in the form that ctf_input.h reads."""

import random

from support import built, ctf, ctf_samples, dumps, run
from support.ctf_random import random_trace


def write(folder, prefix, traces):
    for number, (metadata, stream, *_) in enumerate(traces):
        text = metadata.encode() if isinstance(metadata, str) else metadata
        (folder / f"{prefix}-{number}").write_bytes(text + b"\n--stream--\n" + stream)


def tsdl_traces():
    packets = ctf.ticks([1, 2], padding=3) + ctf.ticks([5, 6], number=2, discarded=4)
    headers = (ctf_samples.compact(5) + b"\1") * 2 + ctf_samples.extended(2**40, 31)
    run(built("tests/ctf/every_field"))
    dump = dumps()[-1]
    return [
        *ctf_samples.TSDL.values(),
        *(random_trace(random.Random(seed), 2, 6)[::2] for seed in range(4)),
        (ctf.packetised(ctf.metadata("offset = -5;"), piece=900), packets),
        (ctf.metadata(), packets),
        (ctf_samples.COMPACT, headers),
        *(
            ((dump / "metadata").read_bytes(), (dump / name).read_bytes()[:12000])
            for name in ("ring-0", "process")
        ),
    ]


def ctf2_traces():
    clock = {"type": "clock-class", "id": "c", "frequency": 3, "origin": "unix-epoch"}
    trace = {"type": "trace-class", "environment": {"a": 1, "b": "c"}}
    flags = ctf.unsigned(8, type="fixed-length-bit-map", flags={"on": [[0, 1]]})
    text = ctf.ctf2_metadata(ctf.structure(flags=flags), trace, clock)
    return [
        *ctf_samples.CTF2.values(),
        *(random_trace(random.Random(seed), 2, 6)[1:] for seed in range(4)),
        (ctf.packetised(text, piece=900, version=2), b"\1\4"),
    ]
