/* The chosen event in full, with a hex view of the memory that it has. */
/* global byId, make, link, formatDuration, formatCount, plural */
/* exported Details */

const HEX_PAGE = 4096;

/** @type {Record<string, string>} */
const STATE_MEANINGS = {
    intact: "the same as at the event",
    head_intact: "its kept head still matches",
    changed: "it differs from what it was at the event",
    unverified: "it may have changed since the event",
    recycled: "the buffer was reused, so its bytes are left out",
    unreadable: "it could not be read to its end",
    omitted: "all or part of it was left out",
    gone: "the process was dead by the time of the dump",
};

/**
 * Sixteen bytes, with those that differ from `other` marked.
 * @param {string} hex
 * @param {string} other
 * @param {bigint} address
 * @param {number} start
 */
function hexLine(hex, other, address, start) {
    const place = (address + BigInt(start)).toString(16).padStart(12, "0");
    const line = make("div", "", make("span", "quiet", place), " ");
    let letters = "";
    for (let i = start; i < start + 16; i++) {
        const [byte, was] = [hex, other].map((digits) => digits.slice(2 * i, 2 * i + 2));
        const code = parseInt(byte, 16);
        const differs = byte && was && was !== byte;
        line.append(i % 8 ? " " : "  ", differs ? make("mark", "", byte) : byte || "  ");
        if (byte) {
            letters += code >= 32 && code < 127 ? String.fromCharCode(code) : "·";
        }
    }
    line.append("   ", letters);
    line.normalize();
    return line;
}

/**
 * A page of lines, and a button for the next.
 * @param {string} hex
 * @param {string} other
 * @param {bigint} address
 */
function hexView(hex, other, address, start = 0) {
    const size = hex.length / 2;
    const view = make("pre", "hex");
    for (let at = start; at < Math.min(size, start + HEX_PAGE); at += 16) {
        view.append(hexLine(hex, other, address, at));
    }
    if (size > start + HEX_PAGE) {
        const more = link(`${formatCount(size - start - HEX_PAGE)} more bytes`, () => {
            more.replaceWith(hexView(hex, other, address, start + HEX_PAGE));
        });
        view.append(more);
    }
    return view;
}

class Details {
    /**
     * @param {Trace} trace
     * @param {{choose: (event: number) => void, search: (query: string) => void}} page
     */
    constructor(trace, page) {
        this.trace = trace;
        this.page = page;
        this.box = byId("details");
    }

    /** @param {Memory} memory */
    memoryView(memory) {
        const {address, state, bytes, head = ""} = memory;
        const start = BigInt(address || 0);
        const title = make("p", "", make("h3", "", memory.name), plural(memory.length, "byte"));
        const view = make("div", "", title);
        if (address) {
            title.append(" at ", link(address, () => this.page.search(address)));
        }
        if (state) {
            const sound = state.endsWith("intact");
            title.append(make("b", sound ? "" : "caution", state),
                memory.reason ? ` (${memory.reason})` : "", `: ${STATE_MEANINGS[state]}`);
        }
        if (head && !bytes.startsWith(head)) {
            view.append(make("p", "quiet", "At the event:"), hexView(head, bytes, start));
            view.append(bytes && make("p", "quiet", "At the dump:"));
        }
        view.append(hexView(bytes, head, start));
        return view;
    }

    /** @param {number} event */
    spanWords(event) {
        const {trace} = this;
        const partner = trace.partners[event];
        const begins = trace.kindOf(event) === "begin";
        if (partner < 0) {
            return [begins ? "; never ended" : "; its begin is not in the trace"];
        }
        const length = formatDuration(Math.abs(trace.times[partner] - trace.times[event]));
        const other = link(begins ? "its end" : "its begin", () => this.page.choose(partner));
        return [`; took ${length}, see `, other];
    }

    /** @param {number} event */
    showEvent(event) {
        const {trace} = this;
        const kind = trace.kindOf(event);
        const {label} = trace.lanes[trace.laneOf(event)];
        const when = `${kind === "burst" ? "at or after" : "at"} ${trace.wallTime(event)}`;
        const words = kind === "begin" || kind === "end" ? this.spanWords(event) : [];
        const text = trace.textOf(event);
        const notes = (trace.notes.get(event) || []).filter((note) => !text.includes(note));
        this.box.replaceChildren(
            make("p", "", make("h3", "", trace.nameOf(event)),
                make("span", "quiet", `${label}, ${when}`, ...words)),
            make("div", "code", text),
            ...(trace.memory.get(event) || []).map((memory) => this.memoryView(memory)),
            ...notes.map((note) => make("div", "code", note)));
        this.box.scrollTop = 0;
    }

    /** @param {Memory[]} pieces */
    showMemory(pieces) {
        this.box.replaceChildren(...pieces.map((memory) => this.memoryView(memory)));
        this.box.scrollTop = 0;
    }
}
