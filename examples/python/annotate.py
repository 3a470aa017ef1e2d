"""Appends what only Python knows to an event of a C library: annotate.py PATH/libstore.so"""

import ctypes
import inspect
import os
import sys

lastlap = ctypes.CDLL("liblastlap.so.1")
store = ctypes.CDLL(sys.argv[1])
store.store_put.argtypes = [ctypes.c_char_p, ctypes.c_uint64]


def check(status: int) -> None:
    if status < 0:
        raise OSError(-status, os.strerror(-status))


check(lastlap.lap_start(None))
extra = ctypes.c_void_p()
check(lastlap.lap_record_open(b"extra store.put: str user, str caller", ctypes.byref(extra)))


def put(user: str, key: str, value: int) -> None:
    caller = inspect.stack()[1]
    place = f"{os.path.basename(caller.filename)}:{caller.lineno}"
    store.store_put(key.encode(), value)
    check(lastlap.lap_record_add_string(extra, user.encode()))
    check(lastlap.lap_record_add_string(extra, place.encode()))
    check(lastlap.lap_record_commit(extra))


put("alice", "colour", 1)
put("bob", "shape", 2)
put("alice", "size", 3)
check(lastlap.lap_snapshot(b"example"))
lastlap.lap_record_close(extra)
