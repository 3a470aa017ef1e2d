/* What is typed in the search box, as a test of events. docs/html.md lists its forms. */
/* global Condition, OPERATORS, readDuration, readMoment */
/* exported Query, offsetInMemory */

/** @typedef {(event: TraceEvent) => boolean} Test */

const OPERATOR = Object.keys(OPERATORS).join("|");
const QUOTED = String.raw`"(?:\\.|[^"\\])*"`;
const AMOUNT = String.raw`\d+(?:\.\d+)? (?:[nuµm]?s|min|h)(?!\S)`;
const CONDITION = new RegExp(String.raw`^([^\s=!<>~"]+)\s*(${OPERATOR})\s*(?![<[{])(.*)$`);
const TERMS = new RegExp([
    String.raw`(?:since:|until:)?[+-](?:\d+\.\d{3}(?: \d{3}){1,2}(?!\S)|${AMOUNT})`,
    String.raw`(?:since:|until:)?\d{4}-\d\d-\d\d \d\d:\S+`,
    `-?(?:${QUOTED}|'[^']*')`,
    String.raw`[^\s=!<>~"]+\s*(?:${OPERATOR})\s*(?:${QUOTED}|${AMOUNT}|\S*)`,
    String.raw`\S+`,
].join("|"), "g");

/**
 * Where an address lies in some memory, or -1.
 * @param {bigint} wanted
 * @param {{address?: string, length?: number}} memory
 */
function offsetInMemory(wanted, {address, length = 0}) {
    const offset = address ? Number(wanted - BigInt(address)) : -1;
    return offset >= 0 && offset < length ? offset : -1;
}

/** @param {string} text */
function patternOf(text, after = "") {
    return new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") + after, "i");
}

/**
 * Finds the events that mention it, or whose reference or allocation covers it.
 * @param {bigint} address
 * @returns {Test}
 */
function addressTest(address) {
    const pattern = patternOf(`0x${address.toString(16)}`, "\\b");
    const number = Number(address);
    /* As numbers, addresses are a little inexact, but rule out nearly all at little cost. */
    const covers = (/** @type {any} */ memory) =>
        Math.abs(number - Number(memory.address)) < memory.length + 4096 &&
        offsetInMemory(address, memory) >= 0;
    return (event) => {
        const {fields} = event;
        return fields.items.some((value) => typeof value === "object" && covers(value)) ||
            (event.class.allocates &&
                covers({address: fields.find("address")?.value, length: fields.number("size")})) ||
            pattern.test(event.searchText);
    };
}

class Query {
    /**
     * @param {string} text
     * @param {Trace} trace
     */
    constructor(text, trace) {
        this.trace = trace;
        /** No event outside these times passes. */
        this.from = -Infinity;
        this.to = Infinity;
        /** @type {bigint | null} The address that it asks for. */
        this.address = null;
        /** @type {RegExp[]} Its plain words. */
        this.words = [];
        /** What the user should know of how it was read. */
        this.remark = "";
        this.tests = (text.match(TERMS) || []).map((term) => this.read(term));
    }

    /** @param {TraceEvent} event */
    passes(event) {
        return this.tests.every((test) => test(event));
    }

    /**
     * Whether it is only words, all of which are in a lane's label.
     * @param {string} label
     */
    names(label) {
        return this.words.length === this.tests.length && this.words.every((w) => w.test(label));
    }

    /**
     * @param {string} term
     * @returns {Test}
     */
    read(term) {
        const moment = this.readTime(term);
        if (moment) {
            return moment;
        }
        if (/^-./.test(term)) {
            const test = new Query(term.slice(1), this.trace);
            this.remark = this.remark || test.remark;
            return (event) => !test.passes(event);
        }
        const bare = term.replace(/^'(.+)'$/, "$1");
        return this.readId(bare) || this.readCondition(bare) || this.readAddress(bare) ||
            this.readWord(bare.replace(/^"(.+)"$/, "$1"));
    }

    /**
     * @param {string} word
     * @returns {Test}
     */
    readWord(word) {
        const pattern = patternOf(word);
        this.words.push(pattern);
        return (event) => pattern.test(event.searchText);
    }

    /**
     * @param {string} term
     * @returns {Test | null}
     */
    readTime(term) {
        const [, bound, text = ""] = /^(?:(since|until):)?(.*)$/.exec(term) || [];
        const range = readMoment(text, this.trace);
        if (!range) {
            this.remark = bound ? `“${text}” is not a time` : this.remark;
            return null;
        }
        const from = bound === "until" ? -Infinity : range[0];
        const to = bound === "since" ? Infinity : range[1];
        if (/^-?\d+\.\d+$/.test(term)) {
            /* It may as well be a field's value. */
            const pattern = patternOf(term);
            return (event) => (event.time >= from && event.time <= to) ||
                pattern.test(event.searchText);
        }
        this.from = Math.max(this.from, from);
        this.to = Math.min(this.to, to);
        return ({time}) => time >= from && time <= to;
    }

    /**
     * @param {string} term
     * @returns {Test | null}
     */
    readId(term) {
        const [, key, list] = /^([pt]id):(\d+(?:,\d+)*)$/.exec(term) || [];
        const ids = key ? list.split(",").map(Number) : [];
        return key ? ({actor}) => ids.includes(key === "pid" ? actor.pid : actor.tid) : null;
    }

    /**
     * @param {string} term
     * @returns {Test | null}
     */
    readCondition(term) {
        const [, path, operator, value] = CONDITION.exec(term) || [];
        if (!path) {
            return null;
        }
        const duration = path === "took" && readDuration(value);
        if (duration) {
            const limit = new Condition(path, operator, String(Math.round(duration.ns)));
            return (event) => {
                const span = event.class.kind === "begin" && event.span;
                /* Without both ends, only its least length is known. */
                return !!span && (span.end >= 0 || operator[0] === ">") &&
                    (limit.compare("integer", span.stop - span.start) & limit.accepted) !== 0;
            };
        }
        if (path !== "cpu" && path !== "comm" &&
            !this.trace.index.fields.some(({name}) => `${path}.`.startsWith(`${name}.`))) {
            this.remark = `no field is named “${path}”, so that is searched as text`;
            return null;
        }
        const condition = new Condition(path, operator, value);
        return (event) => condition.isMetBy(event);
    }

    /**
     * The hex view leaves out the 0x, but such digits may also be bytes or a decimal number.
     * @param {string} term
     * @returns {Test | null}
     */
    readAddress(term) {
        const [, prefix, digits] = /^(0x)?([\da-f]{1,16})$/i.exec(term) || [];
        if (!digits || (!prefix && digits.length < 12)) {
            return null;
        }
        const pattern = patternOf(term);
        const test = addressTest(this.address = BigInt(`0x${digits}`));
        return prefix ? test : (event) => test(event) || pattern.test(event.searchText);
    }
}
