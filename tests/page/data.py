"""A page's data, read without a browser. src/views/html/script/data.js describes it."""

import base64
import json
import re
import zlib

from support.reports import report_text


def page_blocks(path):
    """The JSON of each block. The index of a small page is the last."""
    page = report_text("--html", "-", path)
    packed = re.findall(r'<script type="text/plain"[^>]*>([^<]*)', page)
    return [zlib.decompress(base64.b64decode(text, validate=True)).decode() for text in packed]


def page_index(path):
    return json.loads(page_blocks(path)[-1])


def thread_states(path):
    """The names of the states that each tid goes through, on a page of one chunk."""
    chunk, *_, index = map(json.loads, page_blocks(path))
    bars, states = chunk["states"] + index["states"], {}
    for number, state in zip(bars[0::8], bars[2::8]):
        lane = index["lanes"][number]
        if lane["kind"] == "thread":
            states.setdefault(lane["id"], []).append(index["stateNames"][state])
    return states
