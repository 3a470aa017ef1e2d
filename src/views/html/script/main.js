/* Joins the parts: one chosen event and one search, which all of them follow. */
/* global byId, whileBusy, pause, readIndex, offsetInMemory, Trace, Search, Timeline, EventList */
/* global Details, Conversations, PageLocation, showReport, listenToDividers, listenToKeys */

const TYPING_MS = 120;

/* How many of the events about an address are looked at for one that has its bytes. */
const MOST_TRIED = 500;

/** @param {string | undefined} text */
function readPair(text) {
    const pair = (text || "").split(",").map(parseFloat);
    return pair.length === 2 && pair.every(Number.isFinite) ? pair : [];
}

class Page {
    /** @param {Trace} trace */
    constructor(trace) {
        this.trace = trace;
        this.input = /** @type {HTMLInputElement} */ (byId("search"));
        this.search = new Search("", trace);
        this.searching = Promise.resolve();
        this.chosen = -1;
        /** With Shift, the rows from this event to the chosen one are chosen together. */
        this.rangeStart = -1;
        /** The piece of memory that the details show in place of the event, or -1. */
        this.piece = -1;
        this.tab = "events";
        this.location = new PageLocation(this);
        this.timeline = new Timeline(this);
        this.list = new EventList(this);
        this.details = new Details(this);
        this.conversations = new Conversations(this);

        document.title = trace.index.headline;
        Object.assign(byId("headline"), {textContent: document.title, title: document.title});
        showReport(this);
        listenToDividers();
        listenToKeys(this);
        this.listen();
        this.list.showSearch();
    }

    listen() {
        this.input.addEventListener("input", async () => {
            const typed = this.input.value;
            await pause(TYPING_MS);
            if (typed === this.input.value) {
                this.find(typed, "typing");
            }
        });
        for (const tab of ["events", "io"]) {
            byId(`tab-${tab}`).addEventListener("click", () => this.showTab(tab));
        }
        for (const side of ["report", "timeline"]) {
            byId(`side-${side}`).addEventListener("click", () => this.showSide(side));
        }
    }

    /** @returns {State} */
    get state() {
        const {view, measure} = this.timeline;
        return {
            q: this.search.text,
            e: this.chosen < 0 ? "" : String(this.chosen),
            v: [view.from, view.to].map((time) => Math.round(time - this.trace.end)).join(),
            m: measure.map((time) => time - this.trace.end).join(),
            p: this.piece < 0 ? "" : String(this.piece),
            t: this.tab === "io" ? "io" : "",
        };
    }

    /**
     * What is missing or makes no sense is as when the page is first opened.
     * @param {Partial<State>} state
     */
    async restore({q = "", e = "", v, m, p = "", t}) {
        const {trace, timeline} = this;
        const [view, measure] = [v, m].map((pair) => readPair(pair).map((ns) => ns + trace.end));
        const isGiven = /^\d+$/.test(e) && Number(e) < trace.count;
        const event = isGiven ? Number(e) : (await trace.lastEvents())[0]?.number;
        if (q || e) {
            this.showSide("timeline");
        }
        if (view.length) {
            timeline.view.show(view[0], view[1]);
        } else {
            timeline.showHistory();
        }
        this.find(q, "jump");
        this.showTab(t === "io" && this.conversations.all.length ? t : "events");
        if (event !== undefined) {
            await this.choose(event, {keepView: true});
        }
        if (timeline.chosen && (isGiven || trace.cause)) {
            timeline.revealLane(timeline.chosen);
        }
        timeline.setMeasure(measure);
        if (/^\d+$/.test(p) && trace.index.memory[Number(p)]) {
            this.showPiece(Number(p));
        }
    }

    /** @param {string} side Which of them a narrow window shows. */
    showSide(side) {
        document.body.dataset.side = side;
    }

    /** @param {string} tab */
    showTab(tab) {
        if (tab !== this.tab) {
            this.tab = document.body.dataset.tab = tab;
            this.location.note("jump");
        }
        if (tab === "io") {
            whileBusy(this.conversations.show(this.timeline.chosen));
        }
    }

    focusSearch() {
        this.showSide("timeline");
        this.showTab("events");
        this.input.focus();
        this.input.select();
    }

    /**
     * @param {string} text
     * @param {Action} action
     */
    find(text, action) {
        if (this.input.value !== text) {
            this.input.value = text;
        }
        if (text !== this.search.text) {
            this.search.isCancelled = true;
            this.search = new Search(text, this.trace);
            this.rangeStart = this.chosen;
            this.location.note(action);
            this.searching = whileBusy(this.search.run(() => {
                this.list.showSearch();
                this.timeline.narrow();
            }));
            whileBusy(this.list.prepareCopy());
        }
        return this.searching;
    }

    /**
     * @param {number} number
     * @param {{bar?: Bar, keepView?: boolean, extend?: boolean, action?: Action}} how
     */
    choose(number, {bar, keepView, extend, action = "jump"} = {}) {
        const {timeline, trace} = this;
        this.rangeStart = extend && this.rangeStart >= 0 ? this.rangeStart : number;
        this.chosen = number;
        this.piece = -1;
        this.list.reveal();
        this.location.note(action);
        return whileBusy(Promise.all([trace.event(this.rangeStart), trace.event(number)])
            .then(async ([start, event]) => {
                if (number === this.chosen) {
                    timeline.choose(event, !keepView);
                    timeline.setMeasure(extend ? [start.time, event.time] : []);
                    await Promise.all([this.details.showEvent(event, bar), this.list.prepareCopy(),
                        this.tab === "io" && this.conversations.show(event)]);
                }
            }));
    }

    /**
     * @param {number} number
     * @param {Action} action
     */
    showPiece(number, action = "jump") {
        this.piece = number;
        this.location.note(action);
        whileBusy(this.details.showPiece(this.trace.index.memory[number]));
    }

    /**
     * The newest match up to the dump that has the bytes at an address.
     * @param {bigint} address
     */
    async eventWithBytes(address) {
        const {search, trace} = this;
        const end = trace.cause ? search.rowOf(trace.cause.event) : search.count;
        for (let row = end - 1; row >= Math.max(0, end - MOST_TRIED); row--) {
            const {number, fields} = await trace.event(search.eventAt(row));
            if (fields.memory.some((memory) => (memory.bytes || memory.head) &&
                    offsetInMemory(address, memory) >= 0)) {
                return number;
            }
        }
        return -1;
    }

    /**
     * Lists the events about an address, and shows its bytes: from an event, else from the dump.
     * @param {string} text
     */
    showAddress(text) {
        this.showTab("events");
        return whileBusy(this.find(text, "jump").then(async () => {
            const {search, trace: {index}} = this;
            const event = await this.eventWithBytes(BigInt(text));
            const piece = index.memory.findIndex((own) => offsetInMemory(BigInt(text), own) >= 0);
            if (this.search.text !== text) {
                return;
            }
            /* The search has made this a step for Back to undo, so the choice only adds to it. */
            if (event >= 0 || search.count) {
                const newest = search.eventAt(search.count - 1);
                await this.choose(event < 0 ? newest : event, {action: "view"});
            }
            if (event < 0 && piece >= 0) {
                this.showPiece(piece, "view");
            }
        }));
    }
}

whileBusy(readIndex().then((index) => {
    const page = new Page(new Trace(index));
    Object.assign(window, {page}); /* For the browser's console, and for the tests. */
    return page.location.restore();
})).catch((error) => {
    byId("headline").textContent = `This page is damaged, or the browser is too old: ${error}`;
    throw error;
});
