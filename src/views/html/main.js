/* Joins the parts: one chosen event and one search, which all of them follow. */
/* global byId, Trace, Timeline, EventList, Details, showReport */

class Page {
    /** @param {Trace} trace */
    constructor(trace) {
        this.trace = trace;
        this.input = /** @type {HTMLInputElement} */ (byId("search"));
        this.timeline = new Timeline(trace, (event) => this.choose(event));
        this.list = new EventList(trace, (event) => this.choose(event));
        this.details = new Details(trace, this);
        this.typing = 0;

        document.title = byId("headline").textContent = trace.data.headline;
        showReport(trace, (query) => this.search(query),
            (pieces) => this.details.showMemory(pieces));
        this.input.addEventListener("input", () => {
            clearTimeout(this.typing);
            this.typing = setTimeout(() => this.search(this.input.value), 80);
        });
        this.search("");
        trace.lastEvents().slice(-1).forEach((event) => this.choose(event));
    }

    /** @param {number} event */
    choose(event) {
        if (!this.list.has(event)) {
            this.search("");
        }
        this.list.choose(event);
        this.timeline.choose(event);
        this.details.showEvent(event);
    }

    /** @param {string} query */
    search(query) {
        const found = this.trace.search(query);
        if (this.input.value !== query) {
            this.input.value = query;
        }
        this.list.show(found);
        this.timeline.highlight(query.trim() ? found : null);
    }
}

/* The element goes, since its text is as large as everything else together. */
function takeData() {
    const element = byId("data");
    element.remove();
    return /** @type {Data} */ (JSON.parse(String(element.textContent)));
}

/* exported page */
const page = new Page(new Trace(takeData()));
