"""The search box, the keys, copying, and the URL."""

import functools
import json
import re

import pytest

from page import samples
from page.browser import logic
from support import events, lastlap

# The times of all the events that each query finds.
FIND = """{{
    const results = [];
    for (const query of {}) {{
        await page.find(query, "view");
        const rows = Array.from({{length: page.search.count}}, (_, i) => page.search.eventAt(i));
        results.push(await Promise.all(rows.map(async (n) => (await page.trace.event(n)).time)));
    }}
    return results;
}}"""
COPIED = """window.addEventListener("copy", (event) => {
    window.copied = event.clipboardData.getData("text/plain");
})"""

CONDITIONS = {
    samples.crash: [
        *("amount=-250", "amount=-25", "amount<-249.5", "queue=0x4d", "rate>=1.5", "rate<1.5"),
        *("sequence=18446744073709551615", "sequence=18446744073709551614", "urgent=TRUE"),
        *("branch=nort", "branch > n", "branch~n?r*", 'memo="rent for May"', "tag=01fe"),
        *("comm=idler", "stack!=1"),
    ],
    samples.frames: ["port=4000", "port!=40004", "frame=changed", "frame~*9c44*", "frame>0x1000"],
    samples.kernel: ["n=4", "n<0", "cpu=0", "prev_state=D", "prev_state=2", "next.comm!~s*"],
    samples.conversation: ["data~GET*/3?*", "data=0001feff", "data~*é*"],
}


@functools.cache
def printed(path, condition):
    return events("-e", "-lastlap.*", "-w", condition, path)


def found(page, *queries):
    """For each query, the times of its events."""
    return page.evaluate(FIND.format(json.dumps(queries)))


def chosen(page):
    return re.search(r"port=(\d+)", page.text("#details .code"))[1]


@pytest.mark.parametrize("sample", CONDITIONS, ids=lambda sample: sample.__name__)
@logic
def test_conditions_find_what_print_finds(show, sample):
    page = show(sample)
    origin = next(e for e in events(page.input) if not e["name"].startswith("lastlap."))
    first = found(page, "-lastlap.")[0][0]
    results = found(page, *(f"-lastlap. {condition}" for condition in CONDITIONS[sample]))
    for condition, times in zip(CONDITIONS[sample], results):
        expected = [e["time_ns"] - origin["time_ns"] for e in printed(page.input, condition)]
        assert [time - first for time in times] == expected, condition
    assert sum(map(bool, results)) > len(results) / 2


@logic
def test_words_exclusions_and_addresses_within_a_buffer(show):
    page = show(samples.frames)
    (reused,) = [event for event in events(page.input) if event["fields"].get("port") == 40006]
    inside = int(reused["fields"]["frame"]["address"], 16) + 199

    for query, ports in [
        ("NET.rx recycled", ["40006", "40008"]),
        ("recycled -port=40006", ["40008"]),
        ("'port>=40009'", ["40009", "40010"]),
        (hex(inside), ["40006", "40007"]),
        (f"0x{inside:016x}", ["40006", "40007"]),
        (f"{inside:012x}", ["40006", "40007"]),
        ("(*[", []),
        ("prot=40001", []),
    ]:
        page.search(query)
        assert re.findall(r"port=(\d+)", page.text(".row")) == ports, query
        assert page.text("#matches").startswith(f"{len(ports)} of ")
    assert "no field is named “prot”" in page.text("#remark")


@logic
def test_what_the_page_shows_can_be_found(show):
    page = show(samples.crash)
    (post,), (begin,), (cause,) = found(page, "account.post", "settle begin", "SIGSEGV")
    assert begin <= post <= cause

    page.search("")
    row = page.text(".row.chosen")
    age = re.search(r"\S+ \d+ \d+", row)[0]
    wall = re.search(r"\d{4}-\S+Z", page.text("#details"))[0]
    reported = re.search(r"(-[\d.]+ \w?s) .* account\.post", page.text(".item"))[1]
    exact = [age, age.replace(" ", ""), wall, wall[11:-1], wall.replace("T", " ")]
    for query, times in zip(exact, found(page, *exact)):
        assert set(times) == {post}, query
    for times in found(page, reported, wall[11:19], "number = 4711", '"rent for May"'):
        assert post in times or begin in times
    assert found(page, row) == [[post]], "a row that is pasted does not find itself"
    since, until = found(page, f"since:{age}", f"until:{age}")
    assert min(since) == post == max(until)


def test_keys_go_from_match_to_match(show):
    page = show(samples.frames, "#q=port%3D40002")
    page.press("Home")
    assert chosen(page) == "40002"

    page.press("/")
    assert page.evaluate("document.activeElement.id") == "search"
    page.search("recycled")
    page.press("Escape", "ArrowDown")
    assert chosen(page) == "40006", "Down skipped a match"
    page.press("/", "Enter")
    assert chosen(page) == "40008"
    page.press("Enter")
    assert chosen(page) == "40006"
    page.press("Enter", held="Shift")
    assert chosen(page) == "40008"


def test_the_url_keeps_the_search_the_event_and_the_view(show):
    page = show(samples.frames)
    opened = page.evaluate("page.state")
    page.search("port>=40004 -changed")
    searched = page.evaluate("page.state")
    page.click(".row")
    page.press("ArrowDown", held="Shift")
    page.press("+", "+")
    state, fragment = page.evaluate("[page.state, location.hash]")
    assert fragment.startswith("#q=port%3E%3D40004%20-changed&e=") and state["m"]
    assert state["v"] != opened["v"]

    for steps, expected in (-2, searched), (-1, opened), (3, state):
        page.evaluate(f"history.go({steps})")
        page.until(f"page.state.q + page.state.e === {expected['q'] + expected['e']!r}")
        assert page.evaluate("page.state") == expected

    page.open(page.file, fragment)
    assert page.evaluate("page.state") == state
    assert chosen(page) == "40007" and page.evaluate("page.input.value") == state["q"]

    page.open(page.file, "#e=99999&v=x,1&m=1&p=-1&t=io&%")
    assert page.evaluate("page.state") == opened


def test_rows_and_details_copy_as_lines_of_words(show):
    page = show(samples.frames, "#q=net.rx")
    page.evaluate(COPIED)
    page.click(".row", "port=40001")
    page.click(".row", "port=40003", held="Shift")
    page.click("#copy", "Copy 3 rows")
    lines = lastlap("print", "-e", "net.rx", page.input).stdout.splitlines()[:3]
    copied = page.evaluate("window.copied").splitlines()
    assert copied == page.texts(".row.chosen")
    assert [row[row.index(" net.rx") :] for row in copied] == [
        line[line.index(" net.rx") :] for line in lines
    ]

    page.evaluate("window.getSelection().selectAllChildren(document.getElementById('details'))")
    text = page.evaluate("String(window.getSelection())")
    assert re.search(r"net\.rx subject \d+, at \S+Z\s+port=40003 ", text)
    assert re.search(r"\nframe 200 bytes at 0x\w+, unverified: it may", text)
