"""Small traces that use each feature of CTF once: metadata, a stream, and each event's fields."""

import struct

from support.ctf import BARE, ctf2_metadata, structure, unsigned

CHARACTER = "integer { size = 8; encoding = UTF8; }"


def _tsdl(fields, before=""):
    return f"{BARE}{before}\nevent {{ name = e; fields := struct {{ {fields} }}; }};\n"


TSDL = {
    "aliases of several words": (
        _tsdl(
            "unsigned long a; const void * b; int c, d[2];",
            "typealias u16 := unsigned long; typealias u8 := void *; typedef i8 int;",
        ),
        bytes([1, 1, 2, 255, 3, 4]),
        [{"a": 257, "b": 2, "c": -1, "d": [3, 4]}],
    ),
    "aliases end with their scope": (
        _tsdl("struct { typealias u16 := n; n a; } s; n b;", "typealias u8 := n;"),
        bytes([1, 1, 2]),
        [{"s": {"a": 257}, "b": 2}],
    ),
    "typedef of an array": (
        _tsdl("pair p[2]; u8 m[2][3];", "typedef u8 pair[2];"),
        bytes(range(10)),
        [{"p": [[0, 1], [2, 3]], "m": [[4, 5, 6], [7, 8, 9]]}],
    ),
    "named types": (
        _tsdl(
            "enum kind k; variant choice <k> v; struct point p;",
            'typealias u8 := int; enum kind { small, "wide" = 0x1 ... 07, };'
            "variant choice { u8 small; u16 wide; }; struct point { u8 x; } align(16);",
        ),
        bytes([7, 1, 1, 0, 9, 0, 0, 5, 6]),
        [{"k": 7, "v": 257, "p": {"x": 9}}, {"k": 0, "v": 5, "p": {"x": 6}}],
    ),
    "negative tags": (
        _tsdl("enum : i8 { low = -5 ... 1, high } t; variant <t> { u8 low; string high; } v;"),
        bytes([254, 9, 2, 97, 0, 2, 0]),
        [{"t": -2, "v": 9}, {"t": 2, "v": "a"}, {"t": 2, "v": ""}],
    ),
    "text in arrays": (
        _tsdl(f"{CHARACTER} fixed[4]; u8 n; {CHARACTER} _counted[n]; {CHARACTER} list[2][2];"),
        b"ab\0x\x03xyzpqr\0",
        [{"fixed": "ab", "n": 3, "counted": "xyz", "list": ["pq", "r"]}],
    ),
    "lengths from elsewhere": (
        _tsdl(
            "struct { u8 n; } s; u8 a[s.n]; struct { u8 b[event.fields.s.n]; } t;"
            "u8 c[stream.event.header.h]; u8 d[stream.packet.context.p]; u8 e[x]; u8 f[env.one];",
            "env { one = 1; }; stream { packet.context := struct { u8 p; };"
            "event.header := struct { u8 h; }; event.context := struct { u8 x; }; };",
        ),
        bytes([1] + [2, 1, 1, 10, 11, 12, 13, 14, 15, 16] * 2),
        [
            {
                "s": {"n": 1},
                "a": [10],
                "t": {"b": [11]},
                "c": [12, 13],
                "d": [14],
                "e": [15],
                "f": [16],
            }
        ]
        * 2,
    ),
    "rare numbers": (
        _tsdl(
            "floating_point { exp_dig = 5; mant_dig = 11; } half; integer { size = 128; } wide;"
            "floating_point { exp_dig = 11; mant_dig = 53; byte_order = network; } odd[3];"
        ),
        struct.pack("<e", -1.5) + bytes(range(16)) + struct.pack(">3d", 1e999, -1e999, 1e999 * 0),
        [{"half": -1.5, "wide": bytes(range(16)).hex(), "odd": ["Infinity", "-Infinity", "NaN"]}],
    ),
    "comments and unknown entries": (
        _tsdl(
            "string { encoding = ASCII; } /* ; */ s; // }\n u8 align;"
            " integer { size = 8u; z = 1; } i;",
            'callsite { name = "e"; ip = 0x1; }; env { a = \'x\'; b = "\\x41\\101\\n\\u00e9"; };',
        ),
        b"s\0\x01\x02",
        [{"s": "s", "align": 1, "i": 2}],
    ),
}

BYTE = unsigned(8)


def _at(*path, **origin):
    return {"path": list(path), **origin}


def _counted(kind, *path, **more):
    return {"type": f"dynamic-length-{kind}", "length-field-location": _at(*path), **more}


def _optional(selector, **more):
    location = {"selector-field-location": _at(selector, origin="event-record-payload")}
    return {"type": "optional", "field-class": BYTE, **location, **more}


def _real(length, order):
    return unsigned(length, order, type="fixed-length-floating-point-number")


def _string(encoding, **more):
    return {"type": "null-terminated-string", "encoding": encoding, **more}


CTF2 = {
    "variable-length integers": (
        ctf2_metadata(
            structure(
                u={"type": "variable-length-unsigned-integer"},
                s={"type": "variable-length-signed-integer"},
            )
        ),
        bytes.fromhex("b4c772 b4c772" + "ff" * 9 + "01" + "80" * 9 + "7f"),
        [{"u": 1876916, "s": -220236}, {"u": 2**64 - 1, "s": -(2**63)}],
    ),
    "booleans and optional fields": (
        ctf2_metadata(
            structure(
                on=unsigned(8, type="fixed-length-boolean"),
                n=BYTE,
                a=_optional("on"),
                b=_optional("n", **{"selector-field-ranges": [[2, 3]]}),
            )
        ),
        bytes([4, 1, 7, 0, 3, 8]),
        [{"on": True, "n": 1, "a": 7, "b": None}, {"on": False, "n": 3, "a": None, "b": 8}],
    ),
    "encodings": (
        ctf2_metadata(
            structure(
                a=_string("utf-16le"),
                b=_string("utf-32be"),
                c=_string("utf-16be", type="static-length-string", length=6),
                n=BYTE,
                d=_counted("string", "n"),
            )
        ),
        "é😀Ā\0".encode("utf-16le") + "😀\0".encode("utf-32be") + b"\0a\0\0\0b\x02hi",
        [{"a": "é😀Ā", "b": "😀", "c": "a", "n": 2, "d": "hi"}],
    ),
    "blobs and aliases": (
        ctf2_metadata(
            structure(
                a={"type": "static-length-blob", "length": 2}, n="u8", b=_counted("blob", "n")
            ),
            {"type": "field-class-alias", "name": "u8", "field-class": BYTE},
        ),
        bytes([0x45, 0xFF, 1, 0]),
        [{"a": "45ff", "n": 1, "b": "00"}],
    ),
    "bit orders": (
        ctf2_metadata(
            structure(
                a=unsigned(16, "little", **{"bit-order": "last-to-first"}),
                b=unsigned(16, "big", **{"bit-order": "first-to-last"}),
                c=unsigned(8, type="fixed-length-bit-array"),
            )
        ),
        bytes([0x01, 0x00, 0x80, 0x00, 0x05]),
        [{"a": 0x8000, "b": 1, "c": 5}],
    ),
    "floats of every size": (
        ctf2_metadata(structure(a=_real(16, "big"), b=_real(128, "little"), c=_real(128, "big"))),
        struct.pack(">e", 2**-24)
        + (0xC0004 << 108).to_bytes(16, "little")
        + (0x3FFF << 112 | 1 << 60).to_bytes(16, "big"),
        [{"a": 2**-24, "b": -2.5, "c": 1 + 2**-52}],
    ),
    "a location that leaves its structure": (
        ctf2_metadata(structure(n=BYTE, s=structure(n=BYTE, a=_counted("blob", None, "n")))),
        bytes([2, 9, 1, 2]),
        [{"n": 2, "s": {"n": 9, "a": "0102"}}],
    ),
    "a location through a variant": (
        ctf2_metadata(
            structure(
                t=BYTE,
                v={
                    "type": "variant",
                    "selector-field-location": _at("t"),
                    "options": [
                        {"selector-field-ranges": [[0, 0]], "field-class": structure(n=BYTE)},
                        {
                            "selector-field-ranges": [[1, 1]],
                            "field-class": structure(x=BYTE, n=unsigned(16)),
                        },
                    ],
                },
                a=_counted("blob", "v", "n"),
            )
        ),
        bytes([0, 1, 7, 1, 9, 2, 0, 5, 6]),
        [{"t": 0, "v": {"n": 1}, "a": "07"}, {"t": 1, "v": {"x": 9, "n": 2}, "a": "0506"}],
    ),
    "a location in the current element": (
        ctf2_metadata(
            structure(
                list={
                    "type": "static-length-array",
                    "length": 2,
                    "element-field-class": structure(
                        n=BYTE,
                        a={
                            "type": "dynamic-length-blob",
                            "length-field-location": _at(
                                "list", "n", origin="event-record-payload"
                            ),
                        },
                    ),
                }
            )
        ),
        bytes([1, 7, 2, 8, 9]),
        [{"list": [{"n": 1, "a": "07"}, {"n": 2, "a": "0809"}]}],
    ),
}

# LTTng's compact event header: 5 bits of id and 27 of time, or else both in full.
COMPACT = (
    BARE
    + """clock { name = c; freq = 1000000000; };
stream { event.header := struct {
    enum : integer { size = 5; } { compact = 0 ... 30, extended = 31 } id;
    variant <id> {
        struct { integer { size = 27; map = clock.c.value; } timestamp; } compact;
        struct { u32 id; integer { size = 64; map = clock.c.value; } timestamp; } extended;
    } v;
} align(8); };
event { name = short; id = 0; fields := struct { u8 n; }; };
event { name = late; id = 31; };
event { name = far; id = 4000000000; fields := struct { string s; }; };
"""
)


def compact(time, identifier=0):
    return struct.pack("<I", time % 2**27 << 5 | identifier)


def extended(time, identifier):
    return struct.pack("<BIQ", 31, identifier, time)
