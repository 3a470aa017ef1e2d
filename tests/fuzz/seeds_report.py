"""Dumps of real crashes, each as a plain tar archive."""

import tarfile

from support import built
from support.reports import crash


def make(folder):
    found = {way: crash(way) for way in ("in_handler", "use_after_free", "states", "smash")}
    found["slow"] = crash("slow", env={"LASTLAP_SLOW": "request=250ms"})
    found["typed"] = crash(program=built("tests/report/typed"))
    for name, dump in found.items():
        with tarfile.open(folder / name, "w", format=tarfile.USTAR_FORMAT) as archive:
            archive.add(dump, "dump")
