/* The report, from the text that a terminal would get, so that the two never differ. */
/* global byId, make, link, withAddressLinks, formatAge */
/* exported showReport */

/** @type {Record<string, string>} */
const CLASSES_OF_CODES = {1: "strong", 2: "quiet", 31: "danger", 32: "key", 36: "key"};

/* These are the report's own colours and links. In traced text, an escape is written out. */
// eslint-disable-next-line no-control-regex
const ESCAPE_CODE = /\x1b(?:\[([\d;]*)m|\]8;;(\w*)\x1b\\)/;

const REGISTER = / +\w+ 0x[\da-f]{16}/g;
const HEX_ROW = /^ +([\da-f]{4,} ( +[\da-f]{2})+ +\||\^\^$)/;

/**
 * @param {string} line
 * @param {(address: string) => void} showAddress
 */
function reportLine(line, showAddress) {
    /* Each register stays beside its value, however many fit on a line. */
    if (line && !line.replace(REGISTER, "")) {
        return make("span", "code", ...(line.match(REGISTER) || []).map((register) =>
            make("span", "register", ...withAddressLinks(register, showAddress))));
    }
    const element = make("div", "code");
    const parts = line.split(ESCAPE_CODE);
    for (let i = 0, classes = "", target = ""; i < parts.length; i += 3) {
        const address = target;
        element.append(address
            ? link(parts[i], () => showAddress(address))
            : make("span", classes, ...withAddressLinks(parts[i], showAddress)));
        classes = parts[i + 1]?.split(";").map((code) => CLASSES_OF_CODES[code] || "").join(" ") ??
            classes;
        target = parts[i + 2] ?? target;
    }
    /* A row of a hex dump never wraps. Any other line goes on under its second column. */
    const text = String(element.textContent);
    const [margin] = /^ *[~-]*\d[\d.]* [a-z]+(?= {2})|^.{3,12}? {2}(?=\S)|^ */.exec(text) || [""];
    element.classList.add(HEX_ROW.test(text) ? "unbroken" : "item");
    element.style.setProperty("--hang", `${margin.length + 2}ch`);
    return element;
}

/**
 * A paragraph whose first line alone stands at the margin is a section that can be folded.
 * @param {string} paragraph
 * @param {(address: string) => void} showAddress
 */
function reportSection(paragraph, showAddress) {
    const [title, ...body] = paragraph.split("\n").map((line) => reportLine(line, showAddress));
    const indented = (/** @type {Node} */ line) => String(line.textContent).startsWith(" ");
    const lines = make("div", "lines");
    body.forEach((line) => lines.append(line));
    if (!body.length || indented(title) || !indented(body[0])) {
        lines.prepend(title);
        return make("div", "section", lines);
    }
    const section = make("details", "section", make("summary", "code", ...title.childNodes), lines);
    section.setAttribute("open", "");
    return section;
}

/** @param {Page} page */
function showReport(page) {
    const {index: {report, memory, causes, processes}, lanes, stories} = page.trace;
    const box = byId("report");
    const sections = report.trimEnd().split("\n\n")
        .map((paragraph) => reportSection(paragraph, (address) => page.showAddress(address)));
    if (processes.length > 1) {
        sections.splice(2, 0, make("div", "section", make("h2", "", "Dumps on this page"),
            ...causes.map(({event, time}) => make("div", "code item dump",
                `${formatAge(page.trace.end - time)}  `,
                link(String(stories.get(event)), () => page.choose(event))))));
    }
    sections.forEach((section) => box.append(section));
    if (memory.some(({lane}) => lane >= 0)) {
        box.append(make("h2", "", "Stack memory"));
    }
    memory.forEach(({lane, address}, number) => {
        if (lane >= 0) {
            const text = `${lanes[lane].label}, from ${address}`;
            box.append(make("div", "code stack", link(text, () => page.showPiece(number))));
        }
    });
}
