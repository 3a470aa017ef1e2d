"""Random types with values for them, written as CTF 1.8 and as CTF 2 by an encoder of our own."""

import math
import struct

from support.ctf import fragments, structure, unsigned


class Bits:
    def __init__(self):
        self.data, self.position = bytearray(), 0

    def align(self, alignment):
        self.put(0, -self.position % alignment, "little")

    def put(self, value, size, order):
        for index in range(size):
            if self.position % 8 == 0:
                self.data.append(0)
            bit = value >> (index if order == "little" else size - 1 - index) & 1
            within = self.position % 8
            self.data[-1] |= bit << (within if order == "little" else 7 - within)
            self.position += 1

    def put_bytes(self, data):
        self.align(8)
        self.put(int.from_bytes(data, "little"), 8 * len(data), "little")


class Integer:
    def __init__(self, size, alignment, order, signed=False, most=None):
        self.size, self.alignment, self.order, self.signed = size, alignment, order, signed
        self.most = most

    def tsdl(self, name=""):
        order = self.order[0] + "e"
        shape = f"size = {self.size}; align = {self.alignment}; signed = {int(self.signed)};"
        return f"integer {{ {shape} byte_order = {order}; }} {name}"

    def json(self):
        kind = {"type": "fixed-length-signed-integer"} if self.signed else {}
        return unsigned(self.size, self.order, alignment=self.alignment, **kind)

    def write(self, bits, rng, earlier):
        edges = [0, 2**self.size - 1, 2 ** (self.size - 1), rng.getrandbits(self.size)]
        raw = rng.choice(edges) if self.most is None else rng.randint(0, self.most)
        bits.align(self.alignment)
        bits.put(raw, self.size, self.order)
        return raw - (raw >> self.size - 1 << self.size) if self.signed else raw


class Tag(Integer):
    def tsdl(self, name=""):
        return f"enum : {super().tsdl()} {{ a, b = 1 ... 2, c }} {name}"


class Real:
    def __init__(self, size, alignment, order):
        self.size, self.alignment, self.order = size, alignment, order

    def tsdl(self, name):
        digits = (
            "exp_dig = 8; mant_dig = 24;" if self.size == 32 else "exp_dig = 11; mant_dig = 53;"
        )
        layout = f"align = {self.alignment}; byte_order = {self.order[0]}e;"
        return f"floating_point {{ {digits} {layout} }} {name}"

    def json(self):
        kind = "fixed-length-floating-point-number"
        return unsigned(self.size, self.order, alignment=self.alignment, type=kind)

    def write(self, bits, rng, earlier):
        form = "<f" if self.size == 32 else "<d"
        value = rng.choice([round(rng.uniform(-99, 99), 2), math.ldexp(rng.random(), 60), 1e-30])
        packed = struct.pack(form, value)
        bits.align(self.alignment)
        bits.put(int.from_bytes(packed, "little"), self.size, self.order)
        return struct.unpack(form, packed)[0]


class String:
    alignment = 8

    def tsdl(self, name):
        return f"string {name}"

    def json(self):
        return {"type": "null-terminated-string"}

    def write(self, bits, rng, earlier):
        # Never empty, since babeltrace2 2.0.4 then shows the field's previous value.
        text = "".join(rng.choices('ab "\\é\n', k=rng.randrange(1, 20)))
        bits.put_bytes(text.encode() + b"\0")
        return text


class Array:
    """Its length is a number, or the name of an earlier member of the same structure."""

    def __init__(self, element, length):
        self.element, self.length, self.alignment = element, length, element.alignment

    def tsdl(self, name):
        return self.element.tsdl(f"{name}[{self.length}]")

    def json(self):
        if isinstance(self.length, int):
            shape = {"type": "static-length-array", "length": self.length}
        else:
            location = {"path": [self.length]}
            shape = {"type": "dynamic-length-array", "length-field-location": location}
        return {**shape, "element-field-class": self.element.json()}

    def write(self, bits, rng, earlier):
        bits.align(self.alignment)
        count = earlier.get(self.length, self.length)
        return [self.element.write(bits, rng, earlier) for _ in range(count)]


class Variant:
    alignment = 1

    def __init__(self, tag, options):
        self.tag, self.options = tag, options

    def tsdl(self, name):
        listed = " ".join(option.tsdl(label) + ";" for label, option in zip("abc", self.options))
        return f"variant <{self.tag}> {{ {listed} }} {name}"

    def json(self):
        options = [
            {"selector-field-ranges": [values], "field-class": option.json()}
            for values, option in zip(([0, 0], [1, 2], [3, 3]), self.options)
        ]
        location = {"path": [self.tag]}
        return {"type": "variant", "selector-field-location": location, "options": options}

    def write(self, bits, rng, earlier):
        return self.options[(earlier[self.tag] + 1) // 2].write(bits, rng, earlier)


class Struct:
    def __init__(self, members, least):
        self.members, self.least = members, least
        self.alignment = max([least] + [member.alignment for member in members.values()])

    def tsdl(self, name=""):
        listed = " ".join(member.tsdl(key) + ";" for key, member in self.members.items())
        return f"struct {{ {listed} }} align({self.least}) {name}"

    def json(self):
        members = {name: member.json() for name, member in self.members.items()}
        return {**structure(**members), "minimum-alignment": self.least}

    def write(self, bits, rng, earlier=None):
        bits.align(self.alignment)
        values = {}
        for name, member in self.members.items():
            values[name] = member.write(bits, rng, values)
        return values


def random_type(rng, order, depth):
    kind = rng.randrange(8 if depth else 6)
    # The byte order may change only between bytes.
    any_order, whole = rng.choice(["little", "big"]), rng.choice([8, 8, 16, 32, 64])
    if kind < 2:
        return Integer(rng.randint(1, 64), rng.choice([1, 1, 2, 4, 8]), order, rng.random() < 0.5)
    if kind < 4:
        return Integer(rng.choice([8, 16, 24, 32, 64]), whole, any_order, rng.random() < 0.5)
    if kind < 6:
        return Real(rng.choice([32, 64]), whole, any_order) if kind == 4 else String()
    if kind == 6:
        return Array(random_type(rng, order, depth - 1), rng.randrange(4))
    return random_struct(rng, order, depth - 1)


def random_struct(rng, order, depth):
    members = {}
    for index in range(rng.randint(1, 5)):
        name, kind, inner = f"m{depth}_{index}", rng.randrange(6 if depth else 4), depth - 1
        if kind == 4:
            members[name + "_n"] = Integer(rng.randint(2, 9), 1, order, most=3)
            members[name] = Array(random_type(rng, order, inner), name + "_n")
        elif kind == 5:
            members[name + "_t"] = Tag(rng.randint(2, 9), 1, order, most=3)
            members[name] = Variant(name + "_t", [random_type(rng, order, inner) for _ in "abc"])
        else:
            members[name] = random_type(rng, order, depth)
    return Struct(members, rng.choice([1, 1, 8, 32]))


def random_trace(rng, classes=12, count=60):
    """TSDL, the same in CTF 2, a stream of two packets, and each event's name and fields."""
    order = rng.choice(["little", "big"])
    size, identifier = Integer(32, 8, order), Integer(
        rng.choice([6, 16]), rng.choice([1, 8]), order
    )
    payloads = [random_struct(rng, order, 3) for _ in range(classes)]
    stream, expected = b"", []
    for _ in range(2):
        bits = Bits()
        bits.put(0, 64, order)
        for chosen in rng.choices(range(classes), k=count // 2):
            bits.align(identifier.alignment)
            bits.put(chosen, identifier.size, order)
            expected.append((f"e{chosen}", payloads[chosen].write(bits, rng)))
        sizes = (bits.position, 8 * (len(bits.data) + 3))
        stream += b"".join(one.to_bytes(4, order) for one in sizes) + bits.data[8:] + bytes(3)

    tsdl = f"""/* CTF 1.8 */ trace {{ major = 1; minor = 8; byte_order = {order[0]}e; }};
stream {{
    packet.context := struct {{ {size.tsdl("content_size")}; {size.tsdl("packet_size")}; }};
    event.header := struct {{ {identifier.tsdl("id")}; }};
}};
"""
    ctf2 = [
        {
            "type": "data-stream-class",
            "packet-context-field-class": structure(
                content={**size.json(), "roles": ["packet-content-length"]},
                total={**size.json(), "roles": ["packet-total-length"]},
            ),
            "event-record-header-field-class": structure(
                which={**identifier.json(), "roles": ["event-record-class-id"]}
            ),
        }
    ]
    for number, payload in enumerate(payloads):
        tsdl += f"event {{ name = e{number}; id = {number}; fields := {payload.tsdl()}; }};\n"
        described = {"name": f"e{number}", "id": number, "payload-field-class": payload.json()}
        ctf2.append({"type": "event-record-class", **described})
    return tsdl, fragments(*ctf2), stream, expected
