/* Memory in hexadecimal, with what is known of it. */
/* global make, link, formatCount, plural, offsetInMemory */
/* exported memoryView */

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
 * @typedef {object} HexDump
 * @property {string} hex
 * @property {string} other The bytes that differ from these are marked.
 * @property {bigint} address
 * @property {number} wanted The offset of a byte to point at, or -1.
 */

/**
 * @param {HexDump} dump
 * @param {number} start
 */
function hexLine({hex, other, address, wanted}, start) {
    const place = (address + BigInt(start)).toString(16).padStart(12, "0");
    const line = make("div", "", make("span", "quiet", place));
    let letters = "";
    for (let i = start; i < start + 16; i++) {
        const [byte, was] = [hex, other].map((digits) => digits.slice(2 * i, 2 * i + 2));
        const code = parseInt(byte, 16);
        const shown = byte && was && was !== byte ? make("mark", "", byte) : byte || "  ";
        line.append(i % 8 ? " " : "  ", byte && i === wanted ? make("b", "wanted", shown) : shown);
        if (byte) {
            letters += code >= 32 && code < 127 ? String.fromCharCode(code) : "·";
        }
    }
    line.append("  ", letters);
    line.normalize();
    return line;
}

/**
 * A page of lines, and links to the pages around it.
 * @param {HexDump} dump
 * @param {number} start
 * @param {number} direction Of those links: -1, 1, or 0 for both.
 * @returns {HTMLElement[]}
 */
function hexPage(dump, start, direction) {
    const size = dump.hex.length / 2;
    const lines = [];
    const more = (/** @type {string} */ text, /** @type {number} */ step) => {
        const element = make("div", "", link(text, () =>
            element.replaceWith(...hexPage(dump, start + step * HEX_PAGE, step))));
        return element;
    };
    if (start > 0 && direction <= 0) {
        lines.push(more(`${formatCount(start)} bytes before`, -1));
    }
    for (let at = start; at < Math.min(size, start + HEX_PAGE); at += 16) {
        lines.push(hexLine(dump, at));
    }
    if (size > start + HEX_PAGE && direction >= 0) {
        lines.push(more(`${formatCount(size - start - HEX_PAGE)} more bytes`, 1));
    }
    return lines;
}

/** @param {HexDump} dump */
function hexView(dump) {
    const wanted = dump.wanted > 0 && 2 * dump.wanted < dump.hex.length ? dump.wanted : 0;
    return make("pre", "hex", ...hexPage(dump, wanted - wanted % HEX_PAGE, 0));
}

/**
 * @param {LongValue & {name: string | null}} memory
 * @param {Page} page
 */
function memoryView(memory, page) {
    const {name, address, length = 0, state, reason, bytes = "", head = ""} = memory;
    const sought = page.search.query.address;
    const dump = {
        address: BigInt(address || 0),
        wanted: sought === null ? -1 : offsetInMemory(sought, memory),
    };
    const title = make("p", "", make("b", "name", String(name)), " ", plural(length, "byte"));
    const view = make("div", "memory", title);
    if (address) {
        title.append(" at ", link(address, () => page.showAddress(address)));
    }
    if (state) {
        title.append(", ", make("b", state.endsWith("intact") ? "" : "caution", state),
            reason ? ` (${reason})` : "", `: ${STATE_MEANINGS[state]}`);
    }
    if (head && !bytes.startsWith(head)) {
        view.append(make("p", "quiet", "At the event:"),
            hexView({...dump, hex: head, other: bytes}),
            bytes && make("p", "quiet", "At the dump:"));
    }
    view.append(hexView({...dump, hex: bytes, other: head}));
    return view;
}
