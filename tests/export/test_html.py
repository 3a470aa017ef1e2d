"""`report --html`, in Chromium."""

import re

import pytest

from export.browser import Browser
from export.subjects import cut_a_ring, lapped_spans, record, schedule
from support import events, lastlap, need

# Counts what one frame of the timeline paints.
RECTANGLES = """{
    const {pen} = page.timeline;
    let count = 0;
    pen.fillRect = () => count++;
    page.timeline.draw();
    delete pen.fillRect;
    count;
}"""
VIEW = "[page.timeline.from, page.timeline.to]"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    need("chromium")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    def open_report(path, **options):
        lastlap("report", "--html", tmp_path / "report.html", path, **options)
        browser.open(tmp_path / "report.html")
        return browser

    yield open_report
    assert browser.errors() == []
    assert len(browser.heard("Network.requestWillBeSent")) == 1, "the page is not self-contained"


def words(text):
    return re.sub(r"\s", "", text)


def test_the_page_has_the_report_and_opens_on_the_last_event(show, tmp_path):
    dump = record("crash")
    page = show(dump)
    (report,) = page.texts("#report")

    assert "SIGSEGV" in page.evaluate("document.title")
    assert words(lastlap("report", dump).stdout.split("\n\n")[0]) in words(report)
    assert "ledger_post" in report and "wait_for_work" in report and "extras" in report
    assert page.texts(".row.chosen b") == ["account.post"]
    assert {"lastlap.cause", "lastlap.lost"} <= set(page.texts(".row b"))
    assert (tmp_path / "report.html").stat().st_mode & 0o777 == 0o600


def test_an_event_shows_its_backtrace_its_struct_and_its_memory(show):
    dump = record("crash")
    page = show(dump)
    (post,) = [event for event in events(dump) if event["name"] == "account.post"]
    (details,) = page.texts("#details")

    assert post["time"] in details
    assert re.search(r"settle.*crash.*main", details, re.DOTALL)
    assert re.search(r"number = 4711.*balance = 1000", details, re.DOTALL)
    address = int(post["fields"]["account"]["address"], 16)
    assert page.texts(".hex div")[1].split() == [
        f"{address + 16:012x}", "41", "64", "61", *["00"] * 13, "Ada" + "·" * 13
    ]
    page.click("#report > .code:last-child button")
    assert page.texts("#details h3") == ["stack"]


def test_bytes_that_differ_from_the_kept_head_are_marked(show):
    page = show(record("frames"))
    page.search("port=40004")
    page.click(".row")
    assert "changed" in page.texts("#details")[0]
    # The port, and the payload within the head: as they were, and as they are.
    assert page.texts("#details mark") == ["9c", *["44"] * 23, "c3", *["4f"] * 23]


def test_search_takes_words_exclusions_and_addresses_within_a_buffer(show):
    dump = record("frames")
    page = show(dump)
    (reused,) = [event for event in events(dump) if event["fields"].get("port") == 40006]
    inside = hex(int(reused["fields"]["frame"]["address"], 16) + 199)

    for query, ports in [
        ("NET.rx recycled", ["40006", "40008"]),
        ("recycled -port=40006", ["40008"]),
        (inside, ["40006", "40007"]),
        ("(*[", []),
    ]:
        page.search(query)
        assert re.findall(r"port=(\d+)", " ".join(page.texts(".row"))) == ports
        assert page.texts("#matches")[0].startswith(f"{len(ports)} of ")


def test_spans_are_paired_and_can_be_clicked(show):
    page = show(record("spans", LASTLAP_RING="64K"))
    rows = "page.trace.lanes[0].spans.map((row) => row.values.map((e) => page.trace.nameOf(e)))"
    assert page.evaluate(rows) == [["outer", "first", "unfinished"], ["middle", "second"]]

    page.click("#zoom-all")
    canvas = page.place("canvas")
    page.click_at(canvas["x"] + 190, canvas["y"] + 45)
    assert page.texts("#details h3") == ["middle"]
    assert "its begin is not in the trace" in page.texts("#details")[0]


def test_a_span_without_its_begin_reaches_no_further_back_than_its_ring(show):
    page = show(lapped_spans()[0])
    lane = "page.trace.lanes.find((lane) => lane.spans.length)"
    start = page.evaluate(f"{lane}.spans[0].starts[0] - page.trace.times[0]")
    assert 0.99e9 < start < 1.01e9


def test_traced_text_stays_text(show):
    page = show(record("hostile"))
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("document.querySelectorAll('img, #bad, script').length") == 1
    for part in ("#headline", "#report", "#rows", "#details"):
        assert "<img src=x onerror=window.hacked=1>" in page.texts(part)[0]
    assert r"<b id=bad>\x1b[31m" in page.texts("#rows")[0]


def test_damage_is_on_the_page(show):
    dump = record("crash")
    ring = cut_a_ring(dump)
    assert ring.name in show(dump, status=3).texts("#report")[0]


def test_lanes_show_scheduler_states(show, tmp_path):
    page = show(schedule(tmp_path / "trace.dat"))
    states = page.evaluate("page.trace.lanes.find((lane) => lane.tid === 7).states")
    names = page.evaluate("page.trace.data.stateNames")

    assert states["starts"][:7] == list(range(0, 7000, 1000))
    assert " ".join(names[state] for state in states["values"]) == (
        "running runnable running blocked runnable running sleeping unknown"
    )
    assert page.texts("#legend span") == ["running", "runnable", "sleeping", "blocked"]


def test_half_a_million_events_cost_only_what_is_in_view(show):
    page = show(record("busy", 500000, LASTLAP_RING="4M"))
    assert page.texts("#matches") == ["500,001 events"]
    assert len(page.texts(".row")) < 40
    assert 100 < page.evaluate(RECTANGLES) < 15 * page.place("canvas")["width"]

    page.evaluate("document.getElementById('list').focus()")
    page.press("Home")
    assert page.texts(".row.chosen b") == ["request {"]
    page.press("End")
    assert page.texts(".row.chosen b") == ["lastlap.cause"]
    page.search("needle worker-2")
    assert page.texts("#matches") == ["25 of 500,001 events"]

    canvas, (start, end) = page.place("canvas"), page.evaluate(VIEW)
    x, y = canvas["x"] + 450, canvas["y"] + 50
    under_pointer = page.evaluate("page.timeline.timeAt(450)")
    page.mouse("mouseWheel", x, y, deltaX=0, deltaY=-1000)
    zoomed = page.evaluate(VIEW)
    assert zoomed[1] - zoomed[0] < (end - start) / 10
    assert page.evaluate("page.timeline.timeAt(450)") == pytest.approx(
        under_pointer, abs=(end - start) / 300
    )
    page.mouse("mousePressed", x, y, button="left", buttons=1)
    page.mouse("mouseMoved", x - 100, y, button="left", buttons=1)
    page.mouse("mouseReleased", x - 100, y, button="left")
    assert page.evaluate(VIEW)[0] > zoomed[0]
