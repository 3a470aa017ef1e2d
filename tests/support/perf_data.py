"""Builds perf.data files record by record, owing nothing to lastlap's own writer."""

import struct
import subprocess

PMU = 8
TRUNCATED, OVERWRITE, RAW = 1, 2, 0x100
TSC = 0x400
# As on a real machine, the conversion wraps: its zero is beyond a signed 64-bit number.
SHIFT, MULT, ZERO = 31, 1789569706, 18446744041015200657
ETM4_MAGIC, ETE_MAGIC = 0x4040404040404040, 0x5050505050505050


def nanoseconds(tsc, zero=ZERO):
    low = tsc & ((1 << SHIFT) - 1)
    return (zero + (tsc >> SHIFT) * MULT + (low * MULT >> SHIFT)) % 2**64


def padded(data, unit=8):
    return data + bytes(-len(data) % unit)


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def kernel_record(kind, body, misc=0, pid=-1, tid=-1, time=0, cpu=0):
    return record(kind, body + struct.pack("<iiQiIQ", pid, tid, time, cpu, 0, 1), misc)


def name(text):
    return padded(text.encode(errors="surrogateescape") + b"\0")


def comm(pid, tid, text, time=0, is_exec=False):
    body = struct.pack("<ii", pid, tid) + name(text)
    return kernel_record(3, body, 0x2000 if is_exec else 0, pid, tid, time)


def fork(pid, tid, parent, time):
    body = struct.pack("<iiiiQ", pid, parent, tid, parent, time)
    return kernel_record(7, body, 0, parent, parent, time)


def exit(pid, time=1):
    return kernel_record(4, struct.pack("<iiiiQ", pid, 1, pid, 1, time), 0, pid, pid, time)


def mmap(pid, start, size, offset, path, build_id=b"", time=0):
    identity = struct.pack("<I20s", len(build_id), build_id)
    body = struct.pack("<iiQQQ", pid, pid, start, size, offset) + identity
    body += struct.pack("<II", 5, 2) + name(path)
    return kernel_record(10, body, 0x4002 if build_id else 2, pid, pid, time)


def switch(pid, tid, cpu, time, out):
    return kernel_record(14, b"", 0x2000 if out else 0, pid, tid, time, cpu)


def aux(offset, size, flags=0, pid=1, tid=1, cpu=0, time=0):
    return kernel_record(11, struct.pack("<QQQ", offset, size, flags), 0, pid, tid, time, cpu)


def hw_id(cpu, trace_id, sink=None):
    value = trace_id if sink is None else trace_id | sink << 8 | 1 << 56
    return kernel_record(21, struct.pack("<Q", value), cpu=cpu)


def auxtrace(data, offset=0, cpu=0, tid=-1, queue=None, reference=1):
    queue = max(cpu, 0) if queue is None else queue
    body = struct.pack("<QQQIiiI", len(padded(data)), offset, reference, queue, tid, cpu, 0)
    return record(71, body) + padded(data)


def pt_info(per_cpu=False, switches=False, snapshot=False, timed=True, zero=ZERO):
    words = [1, PMU, SHIFT, MULT, zero, timed, TSC, 0x800, 2 * switches, snapshot, per_cpu]
    words += [0x200, 0x3C000, 0, 0, 2, 0, 0]
    return record(70, struct.pack(f"<{len(words)}Q", *words))


def etm_info(trace_ids, ete=False, config=0x40, counts_time=False):
    """A trace unit for each CPU. The default configuration traces context IDs."""
    words = [3, 1, PMU << 32 | len(trace_ids), 0]
    for cpu, trace_id in enumerate(trace_ids):
        if ete:
            registers = [0x288006A1, 0x4100FFF0, 0xC0001088, 0, 0xCC, 0x47715A13]
        else:
            registers = [0x28000EA1, 0x4100F421, 0x20001088, 0, 0xCC]
        values = [config, trace_id, *registers, counts_time]
        words += [ETE_MAGIC if ete else ETM4_MAGIC, cpu, len(values), *values]
    return record(70, struct.pack(f"<{len(words)}Q", *words))


def time_conversion():
    return record(79, struct.pack("<QQQ", SHIFT, MULT, ZERO))


def build_id_entry(path, build_id):
    """As perf wrote them before it stored the size."""
    return record(0, struct.pack("<i24s", -1, build_id) + name(path), 2)


def attribute(config, switches):
    sample_type = 1 | 2 | 4 | 0x80 | 0x10000  # IP, TID, TIME, CPU, IDENTIFIER
    flags = 1 << 5 | 1 << 18 | switches << 26  # exclude_kernel, sample_id_all, context_switch
    return struct.pack("<IIQQQQQ", PMU, 112, config, 1, sample_type, 0, flags).ljust(112, b"\0")


def as_file(records, config=0, switches=False, build_ids=b"", arch="x86_64", cpu_id=""):
    start = 104 + 8 + 128
    index, position = [], start
    for each in records:
        if each[:4] == b"\x47\0\0\0":
            index += [position, 48]
        position += len(each)
    features = {
        2: build_ids,
        6: struct.pack("<I", len(name(arch))) + name(arch),
        7: struct.pack("<II", 8, 8),
        9: cpu_id and struct.pack("<I", len(name(cpu_id))) + name(cpu_id),
        18: struct.pack(f"<{1 + len(index)}Q", len(index) // 2, *index),
    }
    features = {bit: content for bit, content in features.items() if content}
    table, at = b"", position + 16 * len(features)
    for content in features.values():
        table += struct.pack("<QQ", at, len(content))
        at += len(content)
    bits = sum(1 << bit for bit in features)
    header = struct.pack(
        "<8s9Q24x", b"PERFILE2", 104, 128, 112, 128, start, position - start, 0, 0, bits
    )
    event = struct.pack("<Q", 1) + attribute(config, switches) + struct.pack("<QQ", 104, 8)
    return b"".join([header, event, *records, table, *features.values()])


def as_pipe(records, config=0, switches=False):
    event = record(64, attribute(config, switches) + struct.pack("<Q", 1))
    return b"".join([b"PERFILE2", struct.pack("<Q", 16), event, *records])


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, capture_output=True, check=True).stdout


def compressed(records, size=100, kind=81):
    """The records as one zstd stream, in compressed records that do not end where they do."""
    stream = zstd(b"".join(records))
    pieces = [stream[at:][:size] for at in range(0, len(stream), size)]
    if kind == 83:
        pieces = [struct.pack("<Q", len(piece)) + padded(piece) for piece in pieces]
    return [record(kind, piece) for piece in pieces]
