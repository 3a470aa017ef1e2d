"""An imagined x86 processor: it runs random programs and writes their Intel PT, packet by packet.

A run ends, and overflows, only right after a packet. So all that ran can be told from the trace,
and a decoder must give exactly that.
"""

import struct
from collections import namedtuple

from support.etm import START

PSB, PSBEND, OVERFLOW, MODE_64 = b"\x02\x82" * 8, b"\x02\x23", b"\x02\xf3", b"\x99\x01"
TIP, TIP_ON, TIP_OFF, FUP = 0x0D, 0x11, 0x01, 0x1D
PIP, VMCS, TSC = b"\x02\x43\x10\0\0\0\0\0", b"\x02\xc8\1\0\0\0\0", b"\x19\1\0\0\0\0\0\0"
BEGIN, COMMIT, ABORT = b"\x99\x21", b"\x99\x20", b"\x99\x22"
UNMAPPED = 0x7000000

BROADWELL, SKYLAKE, NO_ERRATA = 0x3D, 0x5E, 0x01

# Each kind's encodings. A direct branch is followed by its displacement.
CODE = {
    "plain": ["90", "4889c3", "48b80102030405060708", "c5fd6f0424", "f30f1efa", "c7f800000000"],
    "conditional": ["0f85", "3e0f8c"],
    "jump": ["e9", "f2e9"],
    "call": ["e8"],
    "indirect jump": ["ffe0", "3eff24c5 00000000"],
    "indirect call": ["41ffd3"],
    "return": ["c3", "f3c3", "c20800"],
    "far": ["0f05", "cd80", "48cf", "cb", "0f01c1"],
    "vm entry": ["0f01c2", "0f01c3"],
    "cr3": ["0f22d8"],
    "vmcs": ["0fc730"],
    "ptwrite": ["f30faee0"],
}
# What libipt 2.0 does not know: jmpabs, REX2 prefixes, eretu, erets and uiret.
NEW_CODE = {
    "plain": ["d51889c3", "66d590afc1", "d518b80102030405060708"],
    "indirect jump": ["d500a10102030405060708", "d510ffe0"],
    "far": ["f30f01ca", "f20f01ca", "f30f01ec"],
}
# TRIG without and with a count, and the EVD and CFE of a page fault.
TRIG = [b"\xd9\x00\x01", b"\xd9\x40\x01\0\0"]
PAGE_FAULT = b"\x02\x53\0" + bytes(8) + b"\x02\x13\x01\x0e"

Instruction = namedtuple("Instruction", "kind after target")


class Program:
    def __init__(self, chance, new=False, length=120):
        kinds = chance.choices(list(CODE), [30, 8, 2, 4, 1, 1, 5, 1, 1, 1, 1, 1], k=length)
        kinds.append("indirect jump")
        encodings = [
            bytes.fromhex(chance.choice(CODE[kind] + NEW_CODE.get(kind, []) * new))
            for kind in kinds
        ]
        direct = [kind in ("conditional", "jump", "call") for kind in kinds]
        self.addresses = [START]
        for encoding, is_direct in zip(encodings, direct):
            self.addresses.append(self.addresses[-1] + len(encoding) + 4 * is_direct)
        self.code, self.at = b"", {}
        for index, kind in enumerate(kinds):
            after, target = self.addresses[index + 1], None
            self.code += encodings[index]
            if direct[index]:
                # Only a conditional branch goes back, since a loop without packets has no length.
                first = 0 if kind == "conditional" else index + 1
                target = self.addresses[chance.randrange(first, len(kinds))]
                self.code += struct.pack("<i", target - after)
            self.at[self.addresses[index]] = Instruction(kind, after, target)
        self.addresses.pop()


class Run:
    """`trace` is the packets, `ran` the addresses, and `gaps` what a decoder must report.

    `cut_packet` is the start of one more packet, or nothing.
    """

    def __init__(self, program, chance, model, steps, damage=False, new=False):
        self.program, self.chance, self.model, self.new = program, chance, model, new
        self.trace, self.ran, self.gaps = bytearray(), [], []
        self.taken, self.returns, self.last_ip, self.on = [], [], 0, chance.random() < 0.5
        self.ip = self.anywhere()
        self.psb()
        while len(self.ran) < steps:
            if not self.on:
                self.turn_on()
            if chance.random() < 0.08:
                chance.choice([self.psb, self.psb, self.interrupt, self.transaction, self.noise])()
            elif self.step() and damage and chance.random() < 0.1:
                chance.choice([self.overflow, self.visit_missing_code])()
        while self.on and not self.step():
            pass
        self.put(chance.choice([b"", bytes(3), TSC]))
        self.cut_packet = chance.choice([b"", b"", TSC[:4], PSB[:9], PSB + MODE_64])

    def anywhere(self):
        return self.chance.choice(self.program.addresses)

    def put(self, packet=b""):
        while self.taken:
            bits, self.taken = self.taken[:6], self.taken[6:]
            self.trace.append(int("1" + "".join("01"[bit] for bit in bits) + "0", 2))
        self.trace += packet

    def put_ip(self, opcode, ip):
        if ip is None:
            return self.put(bytes([opcode]))
        form = self.chance.randint(1 if ip >> 16 == self.last_ip >> 16 else 2, 3)
        self.put(bytes([form << 5 | opcode]) + ip.to_bytes(8, "little")[: 2 * form])
        self.last_ip = ip

    def psb(self):
        self.put(PSB + TSC * self.chance.randrange(2) + PIP * self.chance.randrange(2))
        self.last_ip, self.returns = 0, []
        if self.on:
            self.put(MODE_64 + COMMIT * self.chance.randrange(2))
            self.put_ip(FUP, self.ip)
        self.put(PSBEND)

    def turn_on(self):
        if self.chance.random() < 0.2:
            self.psb()
        self.on, self.ip = True, self.anywhere()
        self.put(MODE_64)
        self.put_ip(TIP_ON, self.ip)

    def turn_off(self, ip=None):
        self.put_ip(TIP_OFF, ip)
        self.on = False

    def branch(self):
        self.ip = self.anywhere()
        self.put_ip(TIP, self.ip)

    def interrupt(self):
        if self.program.at[self.ip].kind == "vm entry":
            return  # It could not be told from erratum SKD022.
        if self.new:
            self.put(PAGE_FAULT)
        self.put_ip(FUP, self.ip)
        self.chance.choice([self.branch, self.turn_off])()

    def transaction(self):
        packet = self.chance.choice([BEGIN, COMMIT, ABORT])
        self.put(packet)
        self.put_ip(FUP, self.ip)
        if packet == ABORT:
            self.branch()

    def noise(self):
        self.put(self.chance.choice([b"\0", TSC, b"\x02\x03\x20\0", *TRIG * self.new]))

    def overflow(self):
        if self.on:
            self.put(OVERFLOW)
            self.gaps.append("overflow")
            self.last_ip, self.returns, self.ip = 0, [], self.anywhere()
            self.on = self.chance.random() < 0.6
            if self.on:
                self.put_ip(FUP, self.ip)
            else:
                self.turn_on()

    def visit_missing_code(self):
        """It comes back by a branch, or by a direct one that only the next PSB tells of."""
        if self.on and self.program.at[self.ip].kind != "vm entry":
            self.put_ip(FUP, self.ip)
            self.put_ip(TIP, UNMAPPED)
            self.gaps.append("missing_code")
            self.taken = [True] * self.chance.randrange(9)
            self.returns, self.ip = [], self.anywhere()
            self.chance.choice([self.branch, self.psb])()
            while self.on and not self.step():
                pass

    def corrupt_branch(self):
        """Erratum BDM64: the packet has a wrong target, from which the abort cannot be reached."""
        dead_ends = [ip for ip, each in self.program.at.items() if each.kind == "indirect jump"]
        self.put_ip(TIP, self.chance.choice(dead_ends))
        self.ip = self.chance.choice(sorted(set(self.program.addresses) - set(dead_ends)))
        self.put(ABORT)
        self.put_ip(FUP, self.ip)
        self.branch()

    def step(self):
        """Runs one instruction. True if a packet shows that it ran."""
        address, rarely = self.ip, self.chance.random() < 0.2
        kind, after, target = self.program.at[address]
        self.ran.append(address)
        self.ip = target or after
        if kind.endswith("call") and target != after:
            self.returns = self.returns[-63:] + [after]
        if kind in ("plain", "jump", "call"):
            return False
        if kind == "conditional":
            self.taken.append(self.chance.random() < 0.4)
            self.ip = target if self.taken[-1] else after
        elif kind == "return" and self.returns and not rarely:
            self.taken.append(True)
            self.ip = self.returns.pop()
        elif kind == "cr3" and rarely:
            self.turn_off()
        elif kind in ("cr3", "vmcs", "ptwrite"):
            self.put({"cr3": PIP, "vmcs": VMCS, "ptwrite": b"\x02\x12\1\2\3\4"}[kind])
            self.noise()
            self.psb()  # Or a later TIP.PGD could be taken for this instruction's.
        elif kind == "vm entry" and self.model == SKYLAKE:
            self.put_ip(FUP, address)
            self.turn_off()
        elif kind in ("far", "vm entry") and not rarely:
            self.turn_off()
        elif kind == "indirect jump" and rarely and self.model == BROADWELL:
            self.corrupt_branch()
        elif kind == "indirect call" and rarely:
            self.turn_off(UNMAPPED)  # Into code that an address filter leaves out.
            self.returns = []  # libipt's versions disagree on whether this call is remembered.
        else:
            self.returns *= kind != "return"
            self.branch()
        return True
