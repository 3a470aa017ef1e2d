"""What the page shows of a dump: the report, an event's details, and memory."""

import re

from page import samples
from page.browser import logic
from support import events
from support.reports import report, report_text

# Whether no element of a kind takes more than one line.
UNBROKEN = "[...document.querySelectorAll({!r})].every((e) => e.offsetHeight < 25)"


def words(text):
    return re.sub(r"\s", "", text)


def test_the_page_has_the_report_and_opens_on_the_last_event_in_full(show):
    page = show(samples.crash)
    text, details = page.text("#report"), page.text("#details")
    (post,) = [event for event in events(page.input) if event["name"] == "account.post"]

    assert "SIGSEGV" in page.evaluate("document.title")
    assert words(report_text(page.input).split("\n\n")[0]) in words(text)
    assert "ledger_post" in text and "wait_for_work" in text and "extras" in text
    assert page.texts(".row.chosen b") == ["account.post"]
    assert {"lastlap.cause", "lastlap.lost"} <= set(page.texts(".row b"))
    assert page.file.stat().st_mode & 0o777 == 0o600

    assert post["time"] in details and "Within settle" in details
    assert re.search(r"stack:\n  settle.*\n  crash.*\n  main", details)
    assert re.search(r"number = 4711.*balance = 1000", details, re.DOTALL)
    place = f"{int(post['fields']['account']['address'], 16) + 16:012x}"
    row = [place, "41", "64", "61", *["00"] * 13, "Ada" + "·" * 13]
    assert page.texts(".hex div")[1].split() == row

    page.click(".stack a")
    assert page.text("#details .name").startswith("Stack of ")


@logic
def test_bytes_that_differ_from_the_kept_head_are_marked(show):
    page = show(samples.frames, "#q=port%3D40004")
    page.click(".row")
    assert "changed" in page.text("#details")
    # The port, and the payload within the head: as they were, and as they are.
    assert page.texts("#details mark") == ["9c", *["44"] * 23, "c3", *["4f"] * 23]


def test_the_clue_and_an_address_lead_to_their_bytes(show):
    page = show(samples.read_only)
    pointer = report(page.input)["pointers"][0]
    assert page.texts("#details h3") == ["net.idle"]

    page.click("#report a", "net.rx")
    assert page.texts("#details h3") == page.texts(".row.chosen b") == ["net.rx"]
    assert page.evaluate("page.input.value") == pointer["address"]
    assert page.texts(".wanted") == ["45"]

    page.click("#report a", pointer["buffer"]["address"])
    assert page.texts(".wanted") == ["02"]

    # No event has the stack's bytes, but the dump does.
    registers = report(page.input)["threads"][0]["registers"]
    page.click(".register a", f"{int(registers.get('rsp') or registers['sp'], 16):016x}")
    assert page.text("#details .name").startswith("Stack of ") and page.texts(".wanted")


def test_registers_and_hex_dumps_keep_their_columns_and_panes_resize(show):
    page = show(samples.read_only)
    divider, width = page.place("#beside-report"), page.place("#report")["width"]
    page.drag((divider["x"] + 2, 300), (divider["x"] - 248, 300))
    assert abs(page.place("#report")["width"] - (width - 250)) <= 1

    assert any("^^" in row for row in page.texts(".unbroken"))
    assert len(page.texts(".register")) >= 17
    assert page.evaluate(UNBROKEN.format(".unbroken, .register"))

    for name, pane, sign in ("#under-timeline", "#lanes", 1), ("#over-details", "#details", -1):
        y, height = page.place(name)["y"] + 2, page.place(pane)["height"]
        page.drag((900, y), (900, y + 40))
        assert abs(page.place(pane)["height"] - (height + 40 * sign)) <= 1


def test_in_a_narrow_window_the_details_stay_in_sight(show):
    page = show(samples.read_only, size=(640, 720))
    page.click("#report a", "net.rx")
    byte = page.place(".wanted")
    assert page.place("#report")["bottom"] < byte["top"] < byte["bottom"] <= 720

    page.click("#side-timeline")
    page.click(".row.chosen")
    assert page.place("canvas")["width"] > 600
    assert page.place("#list")["bottom"] < page.place("#details h3")["bottom"] < 720
    assert page.evaluate("document.documentElement.scrollWidth") <= 640


def test_traced_text_stays_text(show):
    page = show(samples.hostile)
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("document.querySelectorAll('img, #bad, script:not([type])').length") == 1
    for part in ("#headline", "#report", "#rows", "#details"):
        assert "<img src=x onerror=window.hacked=1>" in page.text(part)
    assert r"<b id=bad>\x1b[31m" in page.text("#rows")


@logic
def test_damage_is_on_the_page(show):
    assert "ring-" in show(samples.damaged, status=3).text("#report")


def test_a_scrubbed_pack_has_events_and_backtraces_but_no_memory(show):
    page = show(samples.scrubbed, "#q=user%3Dada")
    page.click(".row")
    assert re.search(r"omitted \(scrubbed\).*stack:\n  secrets", page.text("#details"), re.DOTALL)
    assert page.texts(".hex div") == page.texts(".stack") == []
    page.search("secret--")
    assert page.texts(".row") == []


def test_input_and_output_read_as_a_conversation(show):
    page = show(samples.conversation)
    page.click("#tab-io")
    assert page.texts(".message.chosen.in .code") == ["goodbye, café \\u202e"]
    assert page.texts(".in .code")[-2] == "GET /39 HTTP/1.1\nHost: <b>example</b>\n\n"
    assert set(page.texts(".out .code")) == {"00 01 fe ff"}

    while page.texts("#messages a"):
        page.click("#messages a", "Earlier")
    assert re.findall(r"GET /(\d+)", page.text(".in .code")) == [str(n) for n in range(40)]
    assert len(page.texts(".out")) == 40

    # The descriptor had another file before, and that is another conversation.
    page.evaluate(
        """{
        const menu = document.getElementById("conversation");
        menu.value = [...menu.options].find(({text}) => text.includes("/dev/null")).value;
        menu.dispatchEvent(new Event("change"));
    }"""
    )
    page.settle()
    assert re.findall(r"io\.\w+", page.text("#messages")) == ["io.open", "io.close"]
