/* The event list. Only the rows in view exist, and each is one line of text, so that it copies. */
/* global byId, make, whileBusy, onNextFrame, clamp, formatAge, formatCount, plural */
/* exported EventList */

const LIST_ROW_HEIGHT = 20;
const LONGEST_ROW = 600;
const MOST_COPIED = 100000;

/* Browsers cut elements off at about twice this, so longer lists scroll in proportion. */
const LONGEST_SCROLL = 8e6;

class EventList {
    /** @param {Page} page */
    constructor(page) {
        const {actors} = page.trace.index;
        const widest = (/** @type {(actor: Actor) => number} */ widthOf) =>
            actors.reduce((most, actor) => Math.max(most, widthOf(actor)), 0);
        this.page = page;
        this.trace = page.trace;
        this.box = byId("list");
        this.redraw = onNextFrame(() => whileBusy(this.draw()));
        this.widths = [formatAge(this.trace.end).length, widest(({label}) => label.length),
            widest(({cpu}) => (cpu < 0 ? 0 : `[${cpu}] `.length))];
        /** The first row in view. A long list has more rows than the scroll bar has pixels. */
        this.firstRow = 0;
        this.scrolledTo = 0;
        /** @type {Map<number, HTMLElement>} By event. They stay, so that a selection does. */
        this.elements = new Map();
        /** @type {string[]} The lines of the chosen rows. */
        this.lines = [];

        this.box.addEventListener("scroll", () => {
            if (this.box.scrollTop !== this.scrolledTo) {
                this.scrolledTo = this.box.scrollTop;
                this.firstRow = Math.round(this.scrolledTo / this.pixelsPerRow);
                this.redraw();
            }
        });
        new ResizeObserver(() => this.reveal()).observe(this.box);
        document.addEventListener("copy", (copy) => this.copy(copy));
        byId("copy").addEventListener("click", () => document.execCommand("copy"));
    }

    get rowsInView() {
        return Math.max(1, Math.floor(this.box.clientHeight / LIST_ROW_HEIGHT));
    }

    get rowsOutOfView() {
        return Math.max(0, this.page.search.count - this.rowsInView);
    }

    get pixelsPerRow() {
        return Math.min(LIST_ROW_HEIGHT, LONGEST_SCROLL / this.rowsOutOfView);
    }

    /** The first and the last of the chosen events. */
    get range() {
        return [this.page.rangeStart, this.page.chosen].sort((a, b) => a - b);
    }

    showSearch() {
        const {isEmpty, count, progress, query} = this.page.search;
        const all = plural(this.trace.count, "event");
        const more = progress < 1 ? `, ${Math.floor(100 * progress)}% searched` : "";
        byId("matches").textContent = isEmpty ? all : `${formatCount(count)} of ${all}${more}`;
        byId("remark").textContent = query.remark;
        this.reveal();
    }

    reveal() {
        const {search, chosen} = this.page;
        const distance = (chosen < 0 ? search.count : search.rowOf(chosen)) - this.firstRow;
        if (distance < 0 || distance >= this.rowsInView) {
            /* One step past the edge moves by a row; a jump puts the row in the middle. */
            const stepped = distance === -1 || distance === this.rowsInView;
            this.firstRow += stepped ? Math.sign(distance) : distance - (this.rowsInView >> 1);
        }
        this.firstRow = clamp(this.firstRow, 0, this.rowsOutOfView);
        /** @type {HTMLElement} */ (this.box.lastElementChild).style.height =
            `${this.rowsOutOfView * this.pixelsPerRow}px`;
        this.box.scrollTop = this.firstRow * this.pixelsPerRow;
        this.scrolledTo = this.box.scrollTop;
        this.redraw();
    }

    /**
     * Chooses the row so many further on. An event that is no match lies between two rows.
     * @param {number} rows
     * @param {{extend?: boolean, wrap?: boolean}} how
     */
    step(rows, {extend, wrap}) {
        const {search, chosen} = this.page;
        const {count} = search;
        const row = search.rowOf(chosen) + rows - Number(rows > 0 && !search.has(chosen));
        if (count) {
            const event = search.eventAt(wrap ? (row + count) % count : clamp(row, 0, count - 1));
            this.page.choose(event, {extend, action: "step"});
        }
    }

    /** @param {TraceEvent} event */
    columns(event) {
        return [
            `${formatAge(this.trace.end - event.time).padStart(this.widths[0])}  `,
            `${event.actor.label.padEnd(this.widths[1])} ${event.cpu.padEnd(this.widths[2])} `,
            event.title,
            ` ${event.text}`.trimEnd(),
        ];
    }

    /* A copy cannot wait for chunks, so its text is made when the rows are chosen. */
    async prepareCopy() {
        const {search} = this.page;
        const [first, last] = this.range;
        const events = first < 0 ? [] : await this.trace.gather(first, last, MOST_COPIED,
            ({number}) => first === last || search.has(number));
        if (String(this.range) === String([first, last])) {
            this.lines = events.map((event) => this.columns(event).join(""));
            const verb = events.length === MOST_COPIED ? "Copy the first" : "Copy";
            byId("copy").textContent =
                events.length > 1 ? `${verb} ${plural(events.length, "row")}` : verb;
        }
    }

    /** @param {ClipboardEvent} copy */
    copy(copy) {
        const {activeElement} = document;
        const isOfRows = activeElement === byId("copy") ||
            (!String(getSelection()) && activeElement !== byId("search"));
        if (isOfRows && this.lines.length) {
            copy.clipboardData?.setData("text/plain", `${this.lines.join("\n")}\n`);
            copy.preventDefault();
        }
    }

    /** @param {TraceEvent} event */
    makeRow(event) {
        const [age, who, title, text] = this.columns(event);
        const tone = this.trace.failures.some((own) => own.event === event.number) ? "danger" : "";
        const row = make("div", "row", make("span", "quiet", age, who),
            make("span", event.class.kind === "loss" ? "caution" : tone,
                make("b", "", title), text.slice(0, LONGEST_ROW)));
        /* Shift extends the chosen rows, and is not to select their text as well. */
        row.addEventListener("mousedown", (press) => {
            if (press.shiftKey) {
                press.preventDefault();
                getSelection()?.removeAllRanges();
            }
        });
        row.addEventListener("click", ({shiftKey}) => {
            this.page.choose(event.number, {extend: shiftKey});
        });
        return row;
    }

    async draw() {
        const {search} = this.page;
        const {firstRow} = this;
        const length = clamp(search.count - firstRow, 0, this.rowsInView + 1);
        const numbers = Array.from({length}, (_, i) => search.eventAt(firstRow + i));
        const elements = await Promise.all(numbers.map(async (number) =>
            this.elements.get(number) || this.makeRow(await this.trace.event(number))));
        if (firstRow !== this.firstRow || search !== this.page.search) {
            return;
        }
        const [first, last] = this.range;
        const {chosen} = this.page;
        const gap = chosen < 0 || search.has(chosen) ? -1 : search.rowOf(chosen);
        elements.forEach(({classList}, i) => {
            classList.toggle("chosen", numbers[i] >= first && numbers[i] <= last);
            classList.toggle("after-chosen", firstRow + i === gap);
        });
        if (String(numbers) !== String([...this.elements.keys()])) {
            this.elements = new Map(numbers.map((number, i) => [number, elements[i]]));
            byId("rows").replaceChildren(...elements);
        }
    }
}
