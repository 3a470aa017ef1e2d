"""Builds an ordinary perf.data: a clock's samples and a tracepoint's, with call chains."""

import struct

from support import perf_data as perf

# IP, TID, TIME, CALLCHAIN, CPU, PERIOD and IDENTIFIER; a tracepoint also has RAW.
SAMPLE_TYPE, RAW = 1 | 2 | 4 | 0x20 | 0x80 | 0x100 | 0x10000, 0x400
BRANCHES, USER_REGISTERS, USER_STACK = 0x800, 0x1000, 0x2000
IN_KERNEL, IN_USER = 2**64 - 128, 2**64 - 512
BASE, KERNEL, KERNEL_ID = 0x400000, 0xFFFFFFFF81000000, b"\7" * 20
# Ids that are hardly ever in use: perf looks for files in the mount namespace of a live process.
PID, SECOND = 4_194_301, 4_194_302

HEADER_PAGE = """\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;
\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;
\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;
\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;
"""
FORMAT = """name: knock
ID: 77
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:int times;\toffset:8;\tsize:4;\tsigned:1;
\tfield:char who[8];\toffset:12;\tsize:8;\tsigned:1;

print fmt: "times=%d who=%s", REC->times, REC->who
"""


def tracing_data():
    def sized(text):
        return struct.pack("<Q", len(text)) + text.encode()

    start = b"\x17\x08\x44tracing0.6\0\0\x08" + struct.pack("<I", 4096)
    start += b"header_page\0" + sized(HEADER_PAGE) + b"header_event\0" + sized("")
    return start + struct.pack("<II5sI", 0, 1, b"door", 1) + sized(FORMAT) + bytes(16)


def attribute(kind, config, sample_type):
    """With branches it is that of --call-graph lbr; with a stack, of dwarf, for sp and ip."""
    flags = 1 << 18 | (1 << 22 if sample_type & USER_STACK else 0)
    start = struct.pack("<IIQQQQQ24x", kind, 112, config, 1, sample_type, 0, flags)
    branches = 1 | 1 << 11 | 1 << 17 if sample_type & BRANCHES else 0
    registers = 1 << 7 | 1 << 8 if sample_type & USER_REGISTERS else 0
    return start + struct.pack("<QQ24x", branches, registers)


def sample(time, tid, chain, knock=None, cpu=1, rest=b""):
    """The chain's first item that is an address is the sample's own."""
    ip = next(address for address in chain if address < IN_USER)
    body = struct.pack("<QQiiQQQ", 2 if knock else 1, ip, PID, tid, time, cpu, 1 if knock else 250)
    body += struct.pack(f"<{1 + len(chain)}Q", len(chain), *chain)
    if knock:
        body += struct.pack("<IHHii8s", 20, 77, 0, tid, *knock)
    return perf.record(9, body + rest, 1 if ip >= KERNEL else 2)


def as_file(records, more=0):
    events = [("cpu-clock", 1, 0, SAMPLE_TYPE | more), ("door:knock", 2, 77, SAMPLE_TYPE | RAW)]
    names, attributes = struct.pack("<II", 2, 112), b""
    for index, (name, *rest) in enumerate(events):
        names += attribute(*rest) + struct.pack("<II64sQ", 1, 64, name.encode(), index + 1)
        attributes += attribute(*rest) + struct.pack("<QQ", 104 + 8 * index, 8)
    kernel = perf.record(0, struct.pack("<i24s", -1, KERNEL_ID) + perf.name("[kernel.kallsyms]"), 1)
    arch = struct.pack("<I64s", 64, b"x86_64")
    features, data = [tracing_data(), kernel, arch, names], b"".join(records)
    start = 120 + len(attributes)
    table, at = b"", start + len(data) + 16 * len(features)
    for content in features:
        table += struct.pack("<QQ", at, len(content))
        at += len(content)
    sections = 120, len(attributes), start, len(data), 0, 0
    present = 1 << 1 | 1 << 2 | 1 << 6 | 1 << 12
    header = struct.pack("<8s9Q24x", b"PERFILE2", 104, 128, *sections, present)
    return b"".join([header, struct.pack("<QQ", 1, 2), attributes, data, table, *features])


def mixed(program, leaf=BASE + 0x100, caller=BASE + 0x200, wrap=lambda records: records):
    """Two threads, a change of name and a loss, and not in the order of their times."""
    kernel = struct.pack("<iiQQQ", -1, 0, KERNEL, 1 << 24, KERNEL)
    records = [
        perf.kernel_record(1, kernel + perf.name("[kernel.kallsyms]_text"), 1),
        perf.comm(PID, PID, "first"),
        perf.mmap(PID, BASE, 1 << 20, 0, str(program)),
        sample(4000, SECOND, [IN_USER, caller], (-3, b"me"), cpu=0),
        perf.fork(PID, SECOND, PID, 1500),
        sample(1000, PID, [IN_USER, leaf, caller]),
        sample(2000, SECOND, [IN_KERNEL, KERNEL + 0x110, IN_USER, leaf, caller]),
        perf.comm(PID, SECOND, "second", 3000),
        perf.kernel_record(2, struct.pack("<QQ", 1, 5), 0, PID, PID, 5000),
    ]
    return as_file(wrap(records))


def with_user_state(program, leaf=BASE + 0x100, caller=BASE + 0x200, stack=False):
    """One sample, whose calls are the processor's, or are on a saved stack; -g would see none."""
    if stack:
        rest = struct.pack("<7Q", 2, 1 << 40, leaf, 16, caller, 0, 8)
    else:
        rest = struct.pack("<8Q", 2, 0, caller, leaf, 0, caller + 1, caller, 0)
    records = [
        perf.comm(PID, PID, "first"),
        perf.mmap(PID, BASE, 1 << 20, 0, str(program)),
        sample(1000, PID, [KERNEL] if stack else [IN_USER, leaf], rest=rest),
    ]
    return as_file(records, USER_REGISTERS | USER_STACK if stack else BRANCHES)
