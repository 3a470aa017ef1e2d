/* How an event stands to others: its span, its request, the calls around it, and its waits. */
/* global make, link, bisect, formatDuration, plural */
/* exported Relations */

const MOST_STEPS = 100;
const CHUNKS_FOR_STEPS = 32;
const MOST_AROUND = 12;

/** @type {Record<string, string>} */
const STATE_VERBS = {
    running: "ran",
    runnable: "waited for a CPU",
    sleeping: "slept",
    blocked: "was blocked",
};

/* Each method adds paragraphs for the details, and marks for the timeline. */
class Relations {
    /**
     * @param {Page} page
     * @param {TraceEvent} event
     */
    constructor(page, event) {
        this.page = page;
        this.trace = page.trace;
        this.event = event;
        /** @type {HTMLElement[]} */
        this.paragraphs = [];
        /** @type {Marks} */
        this.marks = {bars: [], path: []};
    }

    /** @param {Bar} [clicked] */
    async find(clicked) {
        const {event, trace} = this;
        const [step] = event.chunk.steps((number) => number === event.number);
        const own = clicked?.isState === false ? clicked : event.span;
        const request = step && (await trace.event(step.begin)).span;
        const isRequest = own && trace.lanes[own.lane].kind === "requests";
        if (own) {
            this.addSpan(own);
        }
        if (isRequest || request) {
            await this.addRequest(/** @type {Bar} */ (isRequest ? own : request));
        }
        this.addSpansAround();
        await this.addStates(clicked);
        return this;
    }

    /**
     * @param {string} text
     * @param {number} event
     */
    linkTo(text, event) {
        return event === this.event.number ? text : link(text, () => this.page.choose(event));
    }

    /** @param {Bar} bar */
    durationOf({begin, end, start, stop}) {
        const text = formatDuration(stop - start);
        const element = link(text, () => this.page.timeline.view.frame(start, stop));
        element.title = "Zoom to it";
        return [begin < 0 || end < 0 ? "at least " : "", element];
    }

    /** @param {Bar} span */
    addSpan(span) {
        const {begin, end} = span;
        const ends = begin < 0 || end < 0
            ? [`; its ${begin < 0 ? "begin" : "end"} is not in the trace`]
            : [", from ", this.linkTo("its begin", begin), " to ", this.linkTo("its end", end)];
        this.paragraphs.push(make("p", "", "It took ", ...this.durationOf(span), ...ends, "."));
        this.marks.bars.push(span);
    }

    /** @param {Bar} request */
    async addRequest(request) {
        const {trace} = this;
        const {begin, end} = request;
        const numbers = new Set([begin, end, this.event.number]);
        const last = end < 0 ? trace.chunks.length - 1 : trace.chunkOf(end);
        let chunk = begin < 0 ? last + 1 : trace.chunkOf(begin);
        for (let left = CHUNKS_FOR_STEPS; chunk <= last && left-- && numbers.size < MOST_STEPS;) {
            const steps = (await trace.load(chunk++, true)).steps((_, own) => own === begin);
            steps.slice(0, MOST_STEPS).forEach(({event}) => numbers.add(event));
        }
        const events = await Promise.all([...numbers].filter((number) => number >= 0)
            .sort((a, b) => a - b).map((number) => trace.event(number)));
        const threads = new Set(events.map(({actor}) => actor.lane)).size;
        const width = Math.max(...events.map(({actor}) => actor.label.length));
        const isCut = chunk <= last || numbers.size >= MOST_STEPS;

        this.paragraphs.push(
            make("p", "", "Its request, on ", plural(threads, "thread"), ", took ",
                ...this.durationOf(request), isCut ? ". Search for its id to see all of it:" : ":"),
            make("pre", "steps", ...events.map((event) => make("div", "",
                make("span", "quiet", `+${formatDuration(event.time - request.start)}`.padStart(10),
                    `  ${event.actor.label.padEnd(width)}  `),
                this.linkTo(event.title, event.number), ` ${event.text.slice(0, 200)}`))));
        this.marks.bars.push(request);
        this.marks.path = events.map(({time, actor}) => ({time, lane: actor.lane}));
    }

    addSpansAround() {
        const {event, trace} = this;
        const {number, firstRow, rows} = trace.lanes[event.actor.lane];
        const holds = (/** @type {Bar} */ {begin, last}) =>
            begin < event.number && last > event.number;
        const around = [];
        for (let row = firstRow; row < firstRow + rows; row++) {
            for (const bars of [trace.bars.row(number, row), event.chunk.bars.row(number, row)]) {
                const first = bisect(bars.length, (i) => bars[i].stop < event.time);
                const end = bisect(bars.length, (i) => bars[i].start <= event.time);
                around.push(...bars.slice(first, end).filter(holds));
            }
        }
        const links = around.slice(-MOST_AROUND).reverse().flatMap(({what, begin, end}) => {
            const own = trace.index.classes[what];
            return [" < ", this.linkTo(own.function || own.name, begin < 0 ? end : begin)];
        });
        if (links.length) {
            const more = around.length > MOST_AROUND ? " < …" : "";
            this.paragraphs.push(make("p", "", "Within ", ...links.slice(1), more));
        }
    }

    /**
     * @param {Bar} bar
     * @param {string} state
     */
    async endingOf(bar, state) {
        if (bar.end < 0) {
            return [", until the trace ends or has a gap"];
        }
        const {actor, title, cpu, chunk} = await this.trace.event(bar.end);
        const event = this.linkTo(title, bar.end);
        const where = cpu && ` on CPU ${actor.cpu}`;
        if (state === "running" || (actor.lane === bar.lane && !actor.interrupt)) {
            return [", until ", event, where];
        }
        if (state === "runnable") {
            return [`, until ${actor.label} left CPU ${actor.cpu}: `, event];
        }
        /* A switch ends a sleep only where its wake-up was not recorded. */
        const next = [this.trace.bars, chunk.bars].flatMap((set) => set.row(bar.lane, null))
            .find(({begin}) => begin === bar.end);
        if (this.trace.index.stateNames[next?.what ?? 0] !== "runnable") {
            return [", until ", event, `${where}; no wake-up was recorded`];
        }
        /* The idle task only finishes a wake-up that someone else began. */
        if (!actor.tid && !actor.interrupt) {
            return [`, until it was woken${where}: `, event];
        }
        if (!this.marks.path.length) {
            this.marks.path = [actor.lane, bar.lane].map((lane) => ({time: bar.stop, lane}));
        }
        const waker = actor.interrupt ? "an interrupt" : actor.label;
        return [`, until ${waker}${where} woke it: `, event];
    }

    /**
     * The states that the event begins, and the waits that it ends.
     * @param {Bar} [clicked]
     */
    async addStates(clicked) {
        const {event, trace} = this;
        const stateOf = (/** @type {Bar} */ bar) => trace.index.stateNames[bar.what];
        const isOwn = (/** @type {Bar} */ bar) => bar.isState &&
            (bar.begin === event.number || bar.end === event.number) &&
            trace.lanes[bar.lane].kind === "thread" && stateOf(bar) in STATE_VERBS &&
            (bar.begin === event.number || stateOf(bar) !== "running");
        const rank = (/** @type {Bar} */ bar) => Number(stateOf(bar) === "running") +
            2 * Number(bar.begin !== event.number) - 4 * Number(bar.lane === clicked?.lane);
        const bars = event.actor.cpuLane < 0 ? [] : [trace.bars, event.chunk.bars]
            .flatMap(({all}) => all.filter(isOwn)).sort((a, b) => rank(a) - rank(b));

        for (const bar of bars) {
            const from = bar.begin === event.number
                ? "here" : this.linkTo((await trace.event(bar.begin)).title, bar.begin);
            this.paragraphs.push(make("p", "state",
                `${trace.lanes[bar.lane].label} ${STATE_VERBS[stateOf(bar)]} for `,
                ...this.durationOf(bar), " from ", from,
                ...await this.endingOf(bar, stateOf(bar)), "."));
        }
        this.marks.bars.push(...(clicked?.isState ? [clicked] : bars.slice(0, 1)));
    }
}
