"""Small recordings of both kinds, as files and pipes, plain and compressed."""

import tempfile

from support import BUILD, etm, run
from support import perf_data as perf
from support import perf_samples
from support.stepped import Stepped


def stepped_runs():
    """Without libc, whose debug information would take up the fuzzer's time."""
    tool, program = BUILD / "tests/hw/pt_record", BUILD / "tests/hw/workload"
    for what in ("crash", "oddities") if tool.exists() else ():
        with tempfile.TemporaryDirectory() as folder:
            run(tool, "-s", "-p", 64, "-o", 500, folder, program, what)
            yield what, Stepped(folder).keep_only(program)


def make(folder):
    for what, stepped in stepped_runs():
        (folder / f"{what}-thread").write_bytes(perf.as_file(stepped.per_thread(), perf.TSC))
        (folder / f"{what}-cpu").write_bytes(perf.as_pipe(stepped.per_cpu(), perf.TSC, True))
        records = stepped.per_cpu(system_wide=True) + [perf.fork(9, 9, stepped.pid, 5)]
        (folder / f"{what}-system").write_bytes(perf.as_file(records, perf.TSC, True))
        (folder / f"{what}-compressed").write_bytes(perf.as_pipe(perf.compressed(records, kind=83)))

    (folder / "samples").write_bytes(perf_samples.mixed("/program"))
    (folder / "branches").write_bytes(perf_samples.with_user_state("/program"))
    faulter = BUILD / "tests/hw/faulter"
    (folder / "stack").write_bytes(perf_samples.with_user_state(faulter, stack=True))

    program = folder / "program"
    program.write_bytes(etm.elf(etm.PROGRAM))
    trace = etm.run_of(7, 3, time=100) + etm.OVERFLOW + etm.run_of(8, 2)
    for name, data, flags in ("framed", etm.frames(0x10, trace), 0), ("raw", trace, perf.RAW):
        records = [perf.time_conversion(), perf.etm_info([0x10, 0x12], ete=bool(flags))]
        records += [perf.hw_id(0, 0x10, 3), perf.mmap(7, etm.BASE, 4096, 0, str(program))]
        records += [perf.aux(0, len(data), flags), perf.auxtrace(data)]
        build_ids = perf.build_id_entry("/other", b"\1" * 20)
        (folder / name).write_bytes(perf.as_file(records, build_ids=build_ids))
