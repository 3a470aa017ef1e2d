"""An event from Rust, beside the same LAP_TRACE in one program. Medians of batches in turns."""

from statistics import median

from harness import BUILD, ROOT, Command, Table, installed, measure, scratch

WHAT = "two numbers and a reference"


def main() -> None:
    table = Table("An event from Rust")
    if not installed("rustc"):
        table.skip(WHAT, "rustc is not installed")
        table.show()
        return
    library, here = BUILD / "src/record", ROOT / "bench/rust"
    rustc: Command = ["rustc", "--edition=2021", "-Copt-level=3", "-L", library, "-L."]
    linking = ["-Clink-arg=events.o", "-Clink-arg=-llastlap", f"-Clink-arg=-Wl,-rpath,{library}"]
    crate: Command = ["--crate-name=lastlap", "--crate-type=rlib", ROOT / "rust/src/lib.rs"]
    with scratch() as folder:
        measure(["cc", "-O2", "-c", "-I", ROOT / "include", here / "events.c"], cwd=folder)
        measure([*rustc, *crate], cwd=folder)
        measure([*rustc, "--extern=lastlap", *linking, here / "events.rs"], cwd=folder)
        figures = list(map(float, measure([folder / "events"], keep_output=True).output.split()))
    table.compare(WHAT, "ns", median(figures[::2]), "LAP_TRACE", median(figures[1::2]), 0.5)
    table.show()


if __name__ == "__main__":
    main()
