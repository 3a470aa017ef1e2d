"""The lanes: spans, calls, requests, the scheduler, several processes, and a long history."""

import re

import pytest

from page import samples
from page.browser import logic

VIEW = "[page.timeline.view.from, page.timeline.view.to]"
LANES = "page.timeline.layout.shown.map(({label}) => label)"

# A lane's states, and then each row of its spans.
BARS = """{{
    const {{timeline}} = page;
    const lane = page.trace.lanes.find(({{label}}) => label.match({!r}));
    return [null, ...Array.from({{length: lane.rows}}, (_, i) => lane.firstRow + i)].map((row) =>
        timeline.barSets.flatMap((set) => set.row(lane.number, row))
            .sort((a, b) => a.begin - b.begin)
            .map((bar) => ({{...bar, label: timeline.labelOf(bar)}})));
}}"""
POINT = """{{
    const {{view, layout, box}} = page.timeline;
    const {{x, y}} = box.getBoundingClientRect();
    const [top, height] = layout.boxOf({bar});
    const axis = 20;
    return [x + view.xOf({time}), y + axis + top + height / 2 - box.scrollTop];
}}"""
RECTANGLES = """{
    const {pen} = page.timeline.painter;
    let count = 0;
    pen.fillRect = () => count++;
    page.timeline.draw();
    delete pen.fillRect;
    return count;
}"""


def bars(page, lane):
    return page.evaluate(BARS.format(lane))


def labels(rows):
    return [[bar["label"] for bar in row] for row in rows]


def click_bar(page, bar):
    page.evaluate(f"page.timeline.view.frame({bar['start']}, {bar['stop']})")
    page.settle()
    where = f"{{lane: {bar['lane']}, row: {bar['row']}, isState: {int(bar['isState'])}}}"
    page.drag(page.evaluate(POINT.format(bar=where, time=(bar["start"] + bar["stop"]) / 2)))


def test_spans_are_paired_and_a_click_on_one_keeps_the_search(show):
    page = show(samples.spans, "#q=unfinished")
    _, *rows = bars(page, "subject")
    assert labels(rows) == [["outer", "first", "unfinished"], ["middle", "second"]]

    click_bar(page, rows[1][0])
    assert page.texts("#details h3") == ["middle end"]
    assert "its begin is not in the trace" in page.text("#details")
    assert page.evaluate("page.input.value") == "unfinished"
    assert page.texts(".row.after-chosen b") == ["unfinished begin"]


@logic
def test_a_span_without_its_begin_reaches_no_further_back_than_its_ring(show):
    _, (outer, *_), *_ = bars(show(samples.spans_after_kernel_events), r"^subject")
    assert 0.99e9 < outer["start"] < 1.01e9


@logic
def test_calls_are_a_flame_chart(show):
    page = show(samples.calls)
    _, *rows = bars(page, "spans")
    assert labels(rows) == [
        ["main"],
        ["jumps", "tail", "catches", "resume", "resume"],
        ["throws", "coroutine", "coroutine"],
        ["yield", "yield"],
    ]
    assert "Within coroutine < resume < main" in page.text("#details")


@logic
def test_a_request_is_followed_across_threads(show):
    page = show(samples.requests)
    _, *rows = bars(page, "requests")
    assert [re.findall(r"span_id=(\d)", str(row)) for row in labels(rows)] == [["9"], ["7"], ["8"]]

    click_bar(page, rows[1][0])
    steps = [re.search(r"(\w+) \d+ +(\D+) span_id=7", s).groups() for s in page.texts(".steps div")]
    assert steps == [("spans", "request begin"), ("parser", "parse"), ("answerer", "request end")]
    assert len({point["lane"] for point in page.evaluate("page.timeline.marks.path")}) == 3

    page.search("took>=29ms path~/s*")
    assert page.texts(".row b") == ["request begin"]
    page.search("took<29ms")
    assert page.texts(".row") == []


def test_a_wait_leads_to_its_switch_and_to_who_ended_it(show):
    page = show(samples.kernel)
    assert page.texts("#legend span") == ["running", "runnable", "sleeping", "blocked"]
    assert page.evaluate(LANES)[:2] == ["CPU 0", "CPU 1"]
    assert labels(bars(page, "CPU 1")) == [["seven 7", "eight 8", "seven 7", "seven 7"]]
    (states,) = bars(page, " 7$")
    assert [(bar["label"], bar["start"] // 1000) for bar in states] == [
        *[("running", 1), ("runnable", 2), ("running", 3), ("blocked", 4), ("runnable", 6)],
        ("running", 7),
    ]
    assert states[-1]["stop"] <= 9000, "a state outlasts the loss of events"

    click_bar(page, states[3])
    assert re.search(r"\[1\] +sched:sched_switch .*prev_state=D", page.text(".row.chosen"))
    assert page.texts(".state")[0] == (
        "seven 7 was blocked for 2.00 µs from here, "
        "until nine 9 on CPU 0 woke it: sched:sched_waking."
    )
    page.click(".state a", "sched:sched_waking")
    assert "sched:sched_waking nine 9, on CPU 0" in page.text("#details")
    assert "waited for a CPU for 1.00 µs from here, until idle 0 left CPU 1" in page.text(".state")

    page.search("n=44")
    assert page.evaluate(LANES) == ["CPU 1", "seven 7"]
    assert re.match(r"2 of 3\d lanes", page.text("#narrowed"))


def test_a_drag_along_the_axis_and_two_chosen_rows_measure(show):
    page = show(samples.kernel, "#e=4")
    page.press("ArrowDown", "ArrowDown", held="Shift")
    assert page.text("#measure") == "↔ 2.000 µs"
    page.press("f")
    assert page.evaluate(VIEW) == [3950, 6050]

    x, y = page.place("canvas")["x"], page.place("canvas")["y"] + 10
    page.drag((x + 200, y), (x + 400, y))
    expected = 200 * 2100 / page.evaluate("page.timeline.view.width")
    assert float(page.text("#measure").split()[1]) == pytest.approx(expected, abs=2)
    page.press("Escape")
    assert page.text("#measure") == ""


@logic
def test_after_end_zooming_stays_on_the_crash(show):
    page = show(samples.requests, "#e=0")
    page.press("End", *"++++++")
    start, stop = page.evaluate(VIEW)
    assert start < page.evaluate("page.trace.end") < stop


@logic
def test_each_process_has_its_lanes_and_its_cause(show):
    page = show(samples.two_processes)
    headings = page.evaluate("page.timeline.layout.bands.map((b) => b.heading).filter(Boolean)")
    assert len(headings) == 2 and "SIGSEGV" in headings[0] and "frames" in headings[1]
    assert page.texts(".row.chosen b") == ["account.post"]

    page.click("#report a", "frames")
    pid = headings[1].split()[1]
    assert f"lastlap.cause subject {pid}," in page.text("#details")
    page.search(f"pid:{pid} net.rx")
    assert len(page.texts(".row")) == 10 and page.evaluate(LANES) == [f"subject {pid}"]


@logic
def test_an_incident_blames_only_the_process_that_failed(show):
    page = show(samples.incident, "#q=poison")
    lanes = page.evaluate("page.timeline.layout.order")
    assert [lane["process"] for lane in lanes if lane["kind"] == "thread"] == [0, 1]
    assert page.evaluate("page.timeline.layout.blamed.size") == 1
    assert page.texts(".row.chosen b") == ["io.read"]
    assert ["was running" in line for line in page.texts(".dump")] == [False, True]


def test_a_long_history_is_unpacked_only_where_it_is_looked_at(show):
    page = show(samples.long_history)
    assert page.text("#matches") == "500,001 events"
    assert "zoom in for detail" in page.text("#extent")
    assert page.evaluate("page.trace.unpacked.size <= 3 && page.trace.chunks.length > 60")
    assert page.file.stat().st_size < 20 * 500000

    page.press("Home")
    assert page.texts(".row.chosen b") == ["request begin"] and len(page.texts(".row")) < 40
    assert re.search(r"It took .*, from its begin to its end", page.text("#details"))
    middle = page.evaluate("page.trace.chunks[30]")
    page.evaluate(f"page.timeline.view.frame({middle['start']}, {middle['end']})")
    page.settle()
    assert "zoom in" not in page.text("#extent")
    assert 15 < page.evaluate(RECTANGLES) < 30 * page.place("canvas")["width"]

    x, y = round(page.place("canvas")["x"]) + 450, round(page.place("canvas")["y"]) + 50
    (start, stop), under = page.evaluate(VIEW), "page.timeline.view.timeAt(450)"
    before = page.evaluate(under)
    page.wheel(x, y, -300)
    page.until(f"{VIEW}[1] < {stop}")
    assert page.evaluate(under) == pytest.approx(before, abs=(stop - start) / 200)
    start, _ = page.evaluate(VIEW)
    page.drag((x, y), (x - 100, y))
    assert page.evaluate(VIEW)[0] > start

    page.search("table=needle worker-2")
    assert page.text("#matches") == "25 of 500,001 events"
