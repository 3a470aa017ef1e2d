"""Packs, and plain tar archives, in which a mutation reaches the dump's own bytes."""

from export.subjects import pack, record
from support import run


def make(folder):
    for scenario in ("secrets", "crash"):
        dump = record(scenario)
        pack(dump, folder / f"{scenario}.tar.zst")
        pack(dump, folder / f"{scenario}-scrubbed.tar.zst", "--scrub")
        run("tar", "cf", folder / f"{scenario}.tar", "-b1", "-C", dump, ".")
    run("tar", "czf", folder / "pax.tar.gz", "--format=pax", "--sparse", dump)
