"""Times the exports and the HTML report on a dump of 500,000 events from four threads.

The page is opened in headless Chromium, which paints without a GPU. A frame's time is that from one
animation frame to the next while the timeline zooms from the whole history to a few events and back
and the list scrolls; at 60 frames a second, it cannot be less than 16.7 ms. The browser is driven
by the tests' own code.
"""

import os
import runpy
import statistics
import time
from pathlib import Path

from harness import BUILD, ROOT, TOOL, Command, Table, installed, measure, race, scratch

EVENTS = 500_000
FRAMES = """{
    const times = [];
    for (let i = 0; i < 240; i++) {
        page.timeline.view.zoom(i < 120 ? 0.92 : 1 / 0.92);
        document.getElementById("list").scrollTop -= 20000;
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, i) => time - times[i]);
}"""
SEARCH = """{{
    const start = performance.now();
    await page.find({!r}, "typing");
    return performance.now() - start;
}}"""


def time_page(table: Table, page: Path) -> None:
    if not installed("chromium"):
        table.skip("HTML report in a browser", "chromium: not installed")
        return
    browser = runpy.run_path(str(ROOT / "tests/page/browser.py"))["Chromium"](page.parent / "user")
    try:
        browser.connect()
        start = time.perf_counter()
        browser.open(page)
        table.bound("HTML report, opening it", "s", time.perf_counter() - start)
        frames = statistics.quantiles(browser.evaluate(FRAMES), n=20)
        table.bound("HTML report, median frame", "ms", frames[9], at_most=17)
        table.bound("HTML report, 95th percentile frame", "ms", frames[18], at_most=34)
        first, later = (browser.evaluate(SEARCH.format(text)) for text in ("users", "needle"))
        table.bound("HTML report, the first search", "ms", first)
        table.bound("HTML report, a later search", "ms", later, at_most=100)
    finally:
        browser.close()


def main() -> None:
    table = Table(f"Exporting {EVENTS:,} events")
    with scratch() as folder:
        subject = BUILD / "tests/export/subject"
        measure([subject, "busy", EVENTS], env={"LASTLAP_RING": "4M"}, status=None)
        (dump,) = Path(os.environ["LASTLAP_DIR"]).glob("[!.]*")
        commands: dict[str, Command] = {
            f"export --to {name}": [TOOL, "export", "--to", name, "-o", folder / name, dump]
            for name in ("perfetto", "ndjson", "core")
        }
        commands["pack"] = [TOOL, "pack", "-o", folder / "pack", dump]
        commands["pack --scrub"] = [TOOL, "pack", "--scrub", "-o", folder / "pack", dump]
        commands["report --html"] = [TOOL, "report", "--html", folder / "page.html", dump]
        for name, usage in race(commands).items():
            table.bound(name, "s", usage.wall)
        peak = measure(commands["report --html"]).peak_mib
        table.bound("report --html, peak memory", "MiB", peak, at_most=128)
        time_page(table, folder / "page.html")
    table.show()


if __name__ == "__main__":
    main()
