"""The program under test, on this processor and on an emulated AArch64."""

import pytest

from support import ROOT, built, run
from support.cross import COMPILER, EMULATOR, cross_recorder
from support.recording import Subject

SOURCES = ["company.c", "crashes.c", "events.c", "extras.c", "references.c", "subject.c"]


@pytest.fixture(scope="session")
def native():
    return Subject([built("tests/record/subject")])


@pytest.fixture(scope="session")
def aarch64(tmp_path_factory):
    library, program = cross_recorder(), tmp_path_factory.mktemp("aarch64") / "subject"
    sources = [ROOT / "tests/record" / name for name in SOURCES]
    run(
        COMPILER,
        "-g",
        "-O1",
        "-D_GNU_SOURCE",
        "-I",
        ROOT / "include",
        *sources,
        library,
        "-o",
        program
    )
    return Subject([*EMULATOR, program])


@pytest.fixture(params=["native", "aarch64"])
def subject(request):
    """For the tests that qemu-user can run; the others take `native`."""
    return request.getfixturevalue(request.param)
