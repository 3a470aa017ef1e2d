"""Writes trace.dat files for any kind of machine, from trace-cmd.dat(5) and the ring's layout."""

import struct
import subprocess
import zlib
from collections import defaultdict

THREAD = 0x3D0F00  # The clone flags of pthread_create().
PROCESS = 0x1200000
PARENT = 0x8000
SLEEPING, BLOCKED, DEAD, ZOMBIE, IDLE, PREEMPTED = 1, 2, 0x10, 0x20, 0x80, 0x100
STACK, MINOR_FAULT, MAJOR_FAULT, FAULTS_MISSED, THROTTLED, INNER_ID = range(6)

STATES = ", ".join(f'{{ {1 << bit}, "{letter}" }}' for bit, letter in enumerate("SDTtXZPI"))
SWITCH_FORMAT = (
    '"prev_pid=%d prev_state=%s next_pid=%d", REC->prev_pid, '
    '__print_flags(REC->prev_state & 255, "|", {}), REC->next_pid'
)
WAKE = "char comm[16]; int pid; int prio; int target_cpu"
EVENTS = {
    "sched:sched_switch": (
        "char prev_comm[16]; int prev_pid; int prev_prio; long prev_state; "
        "char next_comm[16]; int next_pid; int next_prio",
        SWITCH_FORMAT.format(STATES),
    ),
    "sched:sched_waking": (WAKE, None),
    "sched:sched_wakeup": (WAKE, None),
    "sched:sched_migrate_task": ("char comm[16]; int pid; int orig_cpu; int dest_cpu", None),
    "sched:sched_process_fork": (
        "__data_loc char[] parent_comm; int parent_pid; __data_loc char[] child_comm; "
        "int child_pid",
        None,
    ),
    "sched:sched_process_exec": ("__data_loc char[] filename; int pid; int old_pid", None),
    "sched:sched_process_exit": ("char comm[16]; int pid; int prio", None),
    "task:task_newtask": ("int pid; char comm[16]; unsigned long clone_flags", None),
    "task:task_rename": ("int pid; char oldcomm[16]; char newcomm[16]", None),
    "irq:irq_handler_entry": ("int irq; __data_loc char[] name", None),
    "irq:irq_handler_exit": ("int irq; int ret", None),
    "irq:softirq_entry": (
        "u32 vec",
        '"action=%s", __print_symbolic(REC->vec, { 1, "TIMER" }, { 3, "NET_RX" })',
    ),
    "irq:softirq_exit": ("u32 vec", None),
    "test:tick": ("int n", None),
    "test:kinds": (
        "s8 tiny; u16 port; long offset; u64 big; bool flag; void * where; unsigned long call; "
        "int vector; const char * why; u8 mac[6]; u32 counts[3]; __data_loc char[] path; "
        "__rel_loc char[] near",
        '"tiny=%d port=%x offset=%ld big=%llu %ps %s %s path=%s", REC->tiny, REC->port, '
        "REC->offset, REC->big, (void *)REC->call, "
        '__print_symbolic(REC->vector, { 0, "HI" }, { 1, "TIMER" }), REC->why, __get_str(path)',
    ),
    "ftrace:print": ("unsigned long ip; char buf[]", '"%ps: %s", (void *)REC->ip, REC->buf'),
    "ftrace:bprint": (
        "unsigned long ip; const char * fmt; u32 buf[]",
        '"%ps: %s", (void *)REC->ip, REC->fmt',
    ),
    "ftrace:kernel_stack": ("int size; unsigned long caller[]", '"%d", REC->size'),
}
CODES = {"s8": "b", "u8": "B", "bool": "B", "char": "B", "u16": "H", "int": "i", "u32": "I"}


class Field:
    def __init__(self, declaration, offset, long_size):
        self.declaration = declaration
        kind, name = declaration.rsplit(" ", 1)
        self.name, bracket, count = name.rstrip("]").partition("[")
        self.location = kind.split()[0] if kind.startswith("__") else None
        wide = "Q" if long_size == 8 or kind == "u64" else "I"
        self.code = (
            "I" if self.location else CODES.get(kind, wide.lower() if kind == "long" else wide)
        )
        self.count = int(count or 0) if bracket else None
        width = struct.calcsize(self.code)
        self.offset = -(-offset // width) * width
        self.size = width * (1 if self.count is None else self.count)

    def line(self):
        signed = int(self.code.islower())
        return (
            f"\tfield:{self.declaration};\toffset:{self.offset};\tsize:{self.size};"
            f"\tsigned:{signed};\n"
        )


class Dat:
    """Add events in time order, then call bytes() or write()."""

    def __init__(self, long_size=8, big_endian=False, page_size=4096, events=None):
        self.long_size, self.page_size = long_size, page_size
        self.order = ">" if big_endian else "<"
        self.long = "Q" if long_size == 8 else "I"
        self.events = {**EVENTS, **(events or {})}
        self.ids = {name: number for number, name in enumerate(self.events, 1)}
        self.layouts = {name: self._lay_out(text) for name, (text, _) in self.events.items()}
        self.streams = defaultdict(list)
        self.time = 1_000_000_000
        self.kallsyms = self.printk = self.cmdlines = ""
        self.options = []

    def _lay_out(self, declarations):
        fields, offset = [], 8
        for declaration in declarations.split("; "):
            fields.append(Field(declaration, offset, self.long_size))
            offset = fields[-1].offset + fields[-1].size
        return fields

    def pack(self, codes, *values):
        return struct.pack(self.order + codes, *values)

    def add(self, name, /, tid, cpu=0, after=1000, flags=0, instance="", **values):
        fields = self.layouts[name]
        record = bytearray(self.pack("HBBi", self.ids[name], flags, 0, tid))
        record += bytes(fields[-1].offset + fields[-1].size - 8)
        for field in fields:
            value = values.get(field.name, "" if field.location else 0)
            if isinstance(value, str):
                value = value.encode("utf-8", "surrogateescape") + b"\0"
            if field.location:
                base = field.offset + 4 if field.location == "__rel_loc" else 0
                word = len(value) << 16 | len(record) - base
                record += value
                value = word
            if not isinstance(value, bytes):
                items = value if isinstance(value, list) else [value]
                value = self.pack(field.code * len(items), *items)
            value = value[: field.size or None]
            record[field.offset:field.offset + len(value)] = value
        self.time += after
        self.streams[instance, cpu].append((self.time, bytes(record) + bytes(-len(record) % 4)))

    def note(self, kind, tid, ns=0, cpu=0, until=None, call="", wchan="", flags=0, frames=()):
        """Adds to lastlap's own option, at the time of the last event."""
        until = self.time + ns if until is None else until
        head = (self.time, until, ns, tid, tid, cpu, kind, flags, len(frames))
        record = struct.pack("<qqQiiiBBH", *head) + f"{call}\0{wchan}\0".encode()
        record += struct.pack(f"<{len(frames)}Q", *frames)
        others = dict(self.options)
        self.options = list({**others, 0x4C4D: others.get(0x4C4D, b"") + record}.items())

    def lose(self, cpu, count=0):
        self.streams["", cpu].append((None, count))

    def _word(self, kind, delta):
        return self.pack("I", kind << 27 | delta if self.order == ">" else delta << 5 | kind)

    def _entry(self, delta, record):
        head = b""
        if delta >> 27:
            head, delta = self._word(30, delta % (1 << 27)) + self.pack("I", delta >> 27), 0
        if len(record) <= 112:
            return head + self._word(len(record) // 4, delta) + record
        return head + self._word(0, delta) + self.pack("I", len(record) + 4) + record

    def pages(self, key):
        room = self.page_size - 8 - 2 * self.long_size
        pages, lost, last = [], None, None
        for time, record in self.streams.get(key, []):
            if time is None:
                lost, last = record, None
                continue
            if last is None or len(pages[-1][2]) + len(self._entry(time - last, record)) > room:
                pages.append((time, lost, bytearray()))
                lost, last = None, time
            pages[-1][2].extend(self._entry(time - last, record))
            last = time
        return b"".join(self._page(*page) for page in pages)

    def _page(self, time, lost, body):
        flags = 0 if lost is None else 3 << 30 if lost else 2 << 30
        page = self.pack("Q" + self.long, time, len(body) | flags) + body
        return (page + self.pack(self.long, lost or 0)).ljust(self.page_size, b"\0")

    def _sized(self, code, text):
        data = text if isinstance(text, bytes) else text.encode()
        return self.pack(code, len(data)) + data

    def _format(self, name):
        common = ["unsigned short common_type", "unsigned char common_flags"]
        common += ["unsigned char common_preempt_count", "int common_pid"]
        lines = [
            f"\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:{int(size == 4)};\n"
            for field, offset, size in zip(common, (0, 2, 3, 4), (2, 1, 1, 4))
        ]
        lines += ["\n", *(field.line() for field in self.layouts[name])]
        printed = self.events[name][1] or '""'
        head = f"name: {name.split(':')[1]}\nID: {self.ids[name]}\nformat:\n"
        return self._sized("Q", f"{head}{''.join(lines)}\nprint fmt: {printed}\n")

    def _sections(self):
        start = 8 + self.long_size
        header = (
            "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n"
            f"\tfield: local_t commit;\toffset:8;\tsize:{self.long_size};\tsigned:1;\n"
            "\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n"
            f"\tfield: char data;\toffset:{start};\tsize:{self.page_size - start};\tsigned:0;\n"
        )
        systems = defaultdict(list)
        for name in self.events:
            systems[name.split(":")[0]].append(self._format(name))
        listed = {name: self.pack("I", len(got)) + b"".join(got) for name, got in systems.items()}
        return [
            b"header_page\0" + self._sized("Q", header) + b"header_event\0" + self._sized("Q", ""),
            listed.pop("ftrace"),
            self.pack("I", len(listed))
            + b"".join(name.encode() + b"\0" + formats for name, formats in listed.items()),
            self._sized("I", self.kallsyms),
            self._sized("I", self.printk),
            self._sized("Q", self.cmdlines),
        ]

    def _option(self, number, data):
        return self.pack("H", number) + self._sized("I", data)

    def _version_6(self, out, instances, cpus):
        out += b"".join(self._sections()) + self.pack("I", cpus) + b"options  \0"
        out += b"".join(self._option(*option) for option in self.options)
        links = {}
        for name in instances[1:]:
            links[name] = len(out) + 6
            out += self._option(3, bytes(8) + name.encode() + b"\0")
        out += bytes(2)
        for name in instances:
            if name:
                out[links[name]:links[name] + 8] = self.pack("Q", len(out))
            table = len(out) + 10
            out += b"flyrecord\0" + bytes(16 * cpus)
            out += bytes(-len(out) % self.page_size)
            for cpu in range(cpus):
                pages = self.pages((name, cpu))
                out[table + 16 * cpu:table + 16 * cpu + 16] = self.pack(
                    "QQ", len(out), len(pages)
                )
                out += pages

    def _version_7(self, out, instances, cpus, compression):
        def packed(data):
            if compression == "zlib":
                small = zlib.compress(data)
            else:
                small = subprocess.check_output(["zstd", f"--stream-size={len(data)}"], input=data)
            return self.pack("II", len(small), len(data)) + small

        def section(number, data, flags=0):
            return self.pack("HHI", number, flags, 0) + self._sized("Q", data)

        flags = int(compression != "none")
        out += compression.encode() + b"\0" + b"1\0"
        link = len(out)
        out += bytes(8)
        options = [*self.options, (8, self.pack("I", cpus))]
        for number, data in enumerate(self._sections(), 16):
            options.append((number, self.pack("Q", len(out))))
            out += section(number, packed(data) if flags else data, flags)
        for name in instances:
            start, table = len(out), b""
            out += section(3, b"", flags)
            for cpu in range(cpus):
                pages, step = self.pages((name, cpu)), 10 * self.page_size
                if flags:
                    chunks = [packed(pages[at:at + step]) for at in range(0, len(pages), step)]
                    pages = self.pack("I", len(chunks)) + b"".join(chunks)
                out += bytes(-len(out) % self.page_size)
                table += self.pack("IQQ", cpu, len(out), len(pages) - 4 * flags)
                out += pages
            out[start + 8:start + 16] = self.pack("Q", len(out) - start - 16)
            head = self.pack("Q", start) + name.encode() + b"\0local\0"
            options.append((3, head + self.pack("II", self.page_size, cpus) + table))
        out[link:link + 8] = self.pack("Q", len(out))
        out += section(0, b"".join(self._option(*option) for option in [*options, (0, bytes(8))]))
        out += section(15, b"section\0")

    def bytes(self, version=6, compression="none"):
        out = bytearray(b"\x17\x08Dtracing%d\0" % version)
        out += self.pack("BBI", self.order == ">", self.long_size, self.page_size)
        instances = sorted({"", *(name for name, _ in self.streams)})
        cpus = max((cpu for _, cpu in self.streams), default=0) + 1
        if version == 6:
            self._version_6(out, instances, cpus)
        else:
            self._version_7(out, instances, cpus, compression)
        return bytes(out)

    def write(self, path, *how):
        path.write_bytes(self.bytes(*how))
        return path

    # The scheduler's events, in short.

    def tick(self, tid, cpu=0, n=0, **more):
        self.add("test:tick", tid, cpu, n=n, **more)

    def birth(self, creator, child, flags, cpu=0, comm="job"):
        self.add("task:task_newtask", creator, cpu, pid=child, comm=comm, clone_flags=flags)

    def switch(self, prev, state, following, cpu=0, comms=("job", "job"), **more):
        self.add(
            "sched:sched_switch",
            prev,
            cpu,
            prev_pid=prev,
            prev_state=state,
            next_pid=following,
            prev_comm=comms[0],
            next_comm=comms[1],
            **more,
        )

    def wake(self, waker, wakee, cpu=0, target=0, name="sched:sched_wakeup", **more):
        self.add(name, waker, cpu, pid=wakee, comm="job", target_cpu=target, **more)

    def exit(self, tid, cpu=0):
        self.add("sched:sched_process_exit", tid, cpu, pid=tid, comm="job")

    def exec(self, tid, old_tid, cpu=0):
        self.add("sched:sched_process_exec", tid, cpu, pid=tid, old_pid=old_tid, filename="/bin/x")


def sample(**machine):
    """A little of everything that a file can hold."""
    dat = Dat(**machine)
    dat.kallsyms = "c0001000 T first\nc0002000 t second\t[module]\nc0003000 T third\n"
    dat.printk = '0xc0100000 : "Start"\n0xc0100010 : "cpu=%d %-4s|%#lx %hhd%c %ps \\"%llu\\"\\n"\n'
    dat.cmdlines = "7 seven\n"
    dat.add(
        "test:kinds",
        7,
        tiny=-3,
        port=0xABC,
        offset=-5,
        big=2**63 + 1,
        flag=1,
        where=0xC0FFEE,
        call=0xC0002004,
        vector=1,
        why=0xC0100000,
        mac=b"\1\2\3\4\5\6",
        counts=[1, 2, 3],
        path="/a" * 100,
        near="close",
    )
    arguments = dat.pack("i", -2) + b"ab\0\0" + dat.pack(dat.long + "bc2x", 255, -1, b"!")
    arguments += dat.pack(dat.long + "Q", 0xC0001001, 2**40)
    dat.add("ftrace:bprint", 7, 1, ip=0xC0001000, fmt=0xC0100010, buf=arguments)
    dat.add("ftrace:print", 7, after=5_000_000_000, ip=0xC0003000, buf="hello\n")
    dat.add("ftrace:kernel_stack", 7, size=2, caller=[0xC0002000, 0xC0003008])
    dat.birth(7, 8, PROCESS)
    dat.birth(8, 9, THREAD, cpu=1)
    for turn in range(150):
        dat.wake(0, 9, turn % 3, turn % 3)
        dat.switch(0, 0, 9, turn % 3, ("swapper", "job"))
        dat.switch(9, SLEEPING, 0, turn % 3, ("job", "swapper"))
    dat.exit(9)
    dat.tick(8, instance="other")
    return dat
