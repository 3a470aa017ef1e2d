"""Fixtures for every test, the cmocka programs as tests, and the closing count."""

import os
import signal
import subprocess

import pytest

from support import BUILD, ROOT, SANITIZED_BUILD


def pytest_configure():
    """Children would inherit the signals that nohup or `&` ignores, but not a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    if not os.environ.get("LASTLAP_LONG"):
        for item in items:
            if item.get_closest_marker("long"):
                item.add_marker(pytest.mark.skip("it takes long: `make test-long` runs it"))


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """Keeps each test's dumps and arenas to itself, and its tools off the network."""
    monkeypatch.setenv("LASTLAP_DIR", str(tmp_path / "dumps"))
    monkeypatch.setenv("LASTLAP_ARENA_DIR", str(tmp_path / "arenas"))
    # The sanitized tool must preload the plain libraries into the programs that it runs.
    monkeypatch.setenv("LASTLAP_BUILD_DIR", str(BUILD / "src"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    # No command exits with 99, so a sanitizer's report cannot pass for an expected failure.
    monkeypatch.setenv("ASAN_OPTIONS", "exitcode=99")
    monkeypatch.setenv("LSAN_OPTIONS", f"suppressions={ROOT}/tests/leaks.supp:print_suppressions=0")
    monkeypatch.setenv("UBSAN_OPTIONS", "halt_on_error=1:print_stacktrace=1:exitcode=99")


class UnitProgram(pytest.Item):
    """A cmocka program. It exits with 77 to skip, and its last line says why."""

    def runtest(self):
        program = (SANITIZED_BUILD or BUILD) / self.path.relative_to(ROOT).with_suffix("")
        result = subprocess.run([program], capture_output=True, text=True, errors="replace")
        if result.returncode == 77:
            pytest.skip(result.stdout.splitlines()[-1])
        if result.returncode != 0:
            pytest.fail(result.stdout + result.stderr, pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


class UnitSource(pytest.File):
    def collect(self):
        yield UnitProgram.from_parent(self, name=self.path.stem)


def pytest_collect_file(parent, file_path):
    if file_path.match("unit_*.c"):
        return UnitSource.from_parent(parent, path=file_path)
    return None


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        count = {key: len(reports) for key, reports in reporter.stats.items()}
        failed = count.get("failed", 0) + count.get("error", 0)
        reporter.write_line(
            f"{count.get('passed', 0)} passed, {failed} failed, {count.get('skipped', 0)} skipped"
        )
