/* The report, from the text that a terminal would get, so that the two never differ. */
/* global byId, make, link */
/* exported showReport */

/** @type {Record<string, string>} */
const CLASSES_OF_CODES = {1: "strong", 2: "quiet", 31: "danger", 32: "key", 36: "key"};

/**
 * Text in which a click on an address looks for the events that have to do with it.
 * @param {string} text
 * @param {(query: string) => void} search
 */
function withAddressLinks(text, search) {
    return text.split(/\b(0x0*[1-9a-f][0-9a-f]{5,15})\b/)
        .map((part, i) => (i % 2 ? link(part, () => search(part.replace(/x0+/, "x"))) : part));
}

/**
 * Only the report's own colours are escape codes: in traced text, the escape is written out.
 * @param {string} line
 * @param {(query: string) => void} search
 */
function reportLine(line, search) {
    const [plain, ...coloured] = line.split("\x1b[");
    const element = make("div", "code item", ...withAddressLinks(plain, search));
    for (const part of coloured) {
        const codes = part.slice(0, part.indexOf("m"));
        const classes = codes.split(";").map((code) => CLASSES_OF_CODES[code] || "").join(" ");
        const text = part.slice(codes.length + 1);
        element.append(make("span", classes, ...withAddressLinks(text, search)));
    }
    /* A line that wraps goes on under its second column. */
    const [margin] = /^.{3,12}? {2}(?=\S)|^ */.exec(String(element.textContent)) || [""];
    element.style.setProperty("--hang", `${margin.length + 2}ch`);
    return element;
}

/**
 * A paragraph whose first line alone stands at the margin is a section that can be folded.
 * @param {string} paragraph
 * @param {(query: string) => void} search
 */
function reportSection(paragraph, search) {
    const [title, ...body] = paragraph.split("\n").map((line) => reportLine(line, search));
    const indented = (/** @type {Node} */ line) => String(line.textContent).startsWith(" ");
    if (!body.length || indented(title) || !indented(body[0])) {
        return make("div", "section", title, ...body);
    }
    const section = make("details", "section", make("summary", "code", ...title.childNodes));
    body.forEach((line) => section.append(line));
    section.setAttribute("open", "");
    return section;
}

/**
 * @param {Trace} trace
 * @param {(query: string) => void} search
 * @param {(pieces: Memory[]) => void} showMemory
 */
function showReport(trace, search, showMemory) {
    const box = byId("report");
    const stacks = trace.memory.get(-1) || [];
    for (const paragraph of trace.data.report.trimEnd().split("\n\n")) {
        box.append(reportSection(paragraph, search));
    }
    if (stacks.length) {
        box.append(make("h2", "", "Stack memory"));
    }
    for (const number of new Set(stacks.map(({lane}) => Number(lane)))) {
        const show = () => showMemory(stacks.filter(({lane}) => lane === number));
        box.append(make("div", "code", link(trace.lanes[number].label, show)));
    }
}
