import pytest

from support import BUILD, built, run
from support.stepped import Stepped


@pytest.fixture(autouse=True)
def no_build_id_cache(tmp_path, monkeypatch):
    """Keeps perf and lastlap out of the user's ~/.debug."""
    monkeypatch.setenv("PERF_BUILDID_DIR", str(tmp_path / "no-cache"))


@pytest.fixture(scope="session")
def step(tmp_path_factory):
    """Single-steps the workload once for each set of arguments."""
    runs = {}

    def step(what, *options):
        if not (BUILD / "tests/hw/pt_record").exists():
            pytest.skip("the Intel PT test tool needs x86-64 and libipt")
        if (what, options) not in runs:
            folder = tmp_path_factory.mktemp("stepped")
            command = [built("tests/hw/workload"), what]
            run(built("tests/hw/pt_record"), "-s", "-p", 128, *options, folder, *command)
            runs[what, options] = Stepped(folder)
        return runs[what, options]

    return step


@pytest.fixture
def threads(step):
    """Three threads that migrate between two CPUs."""
    return step("threads")


@pytest.fixture
def save(tmp_path):
    def save(content, name="perf.data"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save
