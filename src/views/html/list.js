/* The event list. Only the rows in view exist. */
/* global byId, make, lowerBound, formatCount, plural */
/* exported EventList */

const LIST_ROW_HEIGHT = 20;

/* Browsers cut elements off at about twice this, so longer lists scroll in proportion. */
const LONGEST_SCROLL = 8e6;

/** @type {Record<string, string>} */
const KIND_SIGNS = {begin: " {", end: " }"};

/**
 * Seconds before the dump, to the nanosecond and in groups of three.
 * @param {number} ns
 */
function formatAge(ns) {
    const size = Math.abs(ns);
    const fraction = String(size % 1e9).padStart(9, "0").replace(/(...)(?=.)/g, "$1 ");
    return `${["+", "", "-"][Math.sign(ns) + 1]}${Math.floor(size / 1e9)}.${fraction}`;
}

class EventList {
    /**
     * @param {Trace} trace
     * @param {(event: number) => void} onChoose
     */
    constructor(trace, onChoose) {
        this.trace = trace;
        this.onChoose = onChoose;
        this.box = byId("list");
        this.events = new Uint32Array(0);
        this.chosen = -1;
        this.box.addEventListener("scroll", () => this.draw());
        this.box.addEventListener("keydown", (key) => this.move(key));
        new ResizeObserver(() => this.draw()).observe(this.box);
    }

    get rowsInView() {
        return Math.max(1, Math.floor(this.box.clientHeight / LIST_ROW_HEIGHT));
    }

    get rowsOutOfView() {
        return Math.max(0, this.events.length - this.rowsInView);
    }

    get pixelsPerRow() {
        return Math.min(LIST_ROW_HEIGHT, LONGEST_SCROLL / this.rowsOutOfView);
    }

    get firstRow() {
        return Math.min(this.rowsOutOfView, Math.round(this.box.scrollTop / this.pixelsPerRow));
    }

    /** @param {Uint32Array} events */
    show(events) {
        const all = plural(this.trace.count, "event");
        this.events = events;
        byId("matches").textContent =
            events.length === this.trace.count ? all : `${formatCount(events.length)} of ${all}`;
        this.draw();
        this.reveal(this.chosen < 0 ? events.length : lowerBound(events, this.chosen));
    }

    /** @param {number} event */
    has(event) {
        return this.events[lowerBound(this.events, event)] === event;
    }

    /** @param {number} event */
    choose(event) {
        this.chosen = event;
        this.reveal(lowerBound(this.events, event));
    }

    /** @param {number} row */
    reveal(row) {
        const distance = row - this.firstRow;
        if (distance < 0 || distance >= this.rowsInView) {
            /* One step past the edge moves by a row; a jump puts the row in the middle. */
            const stepped = distance === -1 || distance === this.rowsInView;
            const step = stepped ? Math.sign(distance) : distance - (this.rowsInView >> 1);
            this.box.scrollTop = (this.firstRow + step) * this.pixelsPerRow;
        }
        this.draw();
    }

    /** @param {KeyboardEvent} key */
    move(key) {
        /** @type {Record<string, number>} */
        const steps = {
            ArrowUp: -1,
            ArrowDown: 1,
            PageUp: -this.rowsInView,
            PageDown: this.rowsInView,
            Home: -Infinity,
            End: Infinity,
        };
        if (key.key in steps && this.events.length) {
            const row = lowerBound(this.events, this.chosen) + steps[key.key];
            key.preventDefault();
            this.onChoose(this.events[Math.max(0, Math.min(row, this.events.length - 1))]);
        }
    }

    /** @param {number} event */
    makeRow(event) {
        const {trace} = this;
        const kind = trace.kindOf(event);
        const tone = event === trace.data.cause ? "danger" : "";
        const name = trace.nameOf(event) + (KIND_SIGNS[kind] || "");
        const row = make("div", event === this.chosen ? "row chosen" : "row",
            make("span", "quiet", formatAge(trace.end - trace.times[event])),
            make("span", "quiet", trace.lanes[trace.laneOf(event)].label),
            make("span", kind === "loss" ? "caution" : tone,
                make("b", "", name), " ", trace.textOf(event).slice(0, 400)));
        row.addEventListener("click", () => this.onChoose(event));
        return row;
    }

    draw() {
        /** @type {HTMLElement} */ (this.box.lastElementChild).style.height =
            `${this.rowsOutOfView * this.pixelsPerRow}px`;
        const shown = this.events.subarray(this.firstRow, this.firstRow + this.rowsInView + 1);
        byId("rows").replaceChildren(...Array.from(shown, (event) => this.makeRow(event)));
    }
}
