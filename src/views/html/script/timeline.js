/* The timeline's pane: what it has in view, and what the pointer does there. */
/* global byId, make, onNextFrame, bisect, lowerBound, clamp, formatDuration, formatCount */
/* global Viewport, Layout, Painter, AXIS_HEIGHT, ROW_HEIGHT */
/* exported Timeline */

const DRAWN_STATES = ["running", "runnable", "sleeping", "blocked"];
const REACH = 5; /* How many pixels from a tick the pointer may be. */

/**
 * What belongs to the chosen event: bars to outline, and points to join.
 * @typedef {{bars: Bar[], path: {time: number, lane: number}[]}} Marks
 */

class Timeline {
    /** @param {Page} page */
    constructor(page) {
        this.page = page;
        this.trace = page.trace;
        this.box = byId("lanes");
        this.canvas = /** @type {HTMLCanvasElement} */ (this.box.firstElementChild);
        this.redraw = onNextFrame(() => this.draw());
        this.view = new Viewport(this.trace, () => {
            this.redraw();
            page.location.note("view");
        });
        this.layout = new Layout(this.trace);
        this.painter = new Painter(this);
        /** @type {TraceEvent | undefined} */
        this.chosen = undefined;
        /** @type {Marks} */
        this.marks = {bars: [], path: []};
        /** @type {number[]} Two times, or none. */
        this.measure = [];
        /** @type {number[]} The numbers of the chunks in view. */
        this.inView = [];
        /** @type {Map<number, Chunk>} Those of them that are drawn in full. */
        this.chunks = new Map();
        this.barSets = [this.trace.bars];
        /** False while they are too many to unpack. */
        this.isWhole = true;

        for (const state of this.trace.lanes.some((l) => l.hasStates) ? DRAWN_STATES : []) {
            const key = make("span", "", state);
            key.style.borderColor = `var(--${state})`;
            byId("legend").append(key, " ");
        }
        this.box.style.setProperty("--needed", `${AXIS_HEIGHT + this.layout.height}px`);
        this.listenToPointer();
        this.listenToWheel();
        new ResizeObserver(this.redraw).observe(this.box);
        this.box.addEventListener("scroll", this.redraw);
        matchMedia("(prefers-color-scheme: dark)").addEventListener("change", this.redraw);
    }

    get search() {
        return this.page.search;
    }

    /* Notes may be days older than the rest, which they would squeeze into one pixel. */
    showHistory() {
        this.view.frame(this.trace.index.historyStart, this.trace.last);
    }

    async showEnd() {
        const events = await this.trace.lastEvents();
        this.view.anchor = this.trace.end;
        this.view.frame(events.pop()?.time || 0, this.trace.end);
    }

    /* Zooms to what is measured, else to the chosen event's span or wait. */
    fit() {
        const [bar] = this.marks.bars;
        if (this.measure.length) {
            this.view.frame(Math.min(...this.measure), Math.max(...this.measure));
        } else if (bar) {
            this.view.frame(bar.start, bar.stop);
        }
    }

    /** @param {number[]} times */
    setMeasure(times) {
        this.measure = times;
        this.redraw();
        this.page.location.note("view");
    }

    narrow() {
        this.layout.narrow(this.search);
        this.box.scrollTop = 0;
        this.redraw();
    }

    fitScrollBar() {
        const hidden = Math.max(0, AXIS_HEIGHT + this.layout.height - this.box.clientHeight);
        /** @type {HTMLElement} */ (this.box.lastElementChild).style.height = `${hidden}px`;
    }

    /** @param {TraceEvent} event */
    revealLane({actor, span}) {
        const {layout, box} = this;
        const lane = span && this.trace.lanes[span.lane];
        if (span && lane?.kind === "thread" && layout.bandOf(span.lane) && !layout.boxOf(span) &&
            span.row < lane.firstRow + lane.rows) {
            layout.toggle(lane);
        }
        this.fitScrollBar();
        const band = layout.bandOf(actor.lane);
        const own = span?.lane === actor.lane && layout.boxOf(span);
        const room = box.clientHeight - AXIS_HEIGHT;
        if (band) {
            const bottom = own ? own[0] + 2 * ROW_HEIGHT : Math.min(band.bottom, band.top + room);
            box.scrollTop = Math.max(Math.min(box.scrollTop, band.top), bottom - room);
        }
    }

    /**
     * @param {TraceEvent} event
     * @param {boolean} reveal
     */
    choose(event, reveal) {
        this.chosen = event;
        this.view.anchor = event.time;
        if (reveal) {
            this.revealLane(event);
            this.view.reveal(event.time);
        }
        this.mark({bars: [], path: []});
    }

    /** @param {Marks} marks */
    mark(marks) {
        this.marks = marks;
        this.redraw();
    }

    gatherChunks() {
        const {trace, view} = this;
        this.inView = trace.chunksBetween(view.from, view.to);
        const wanted = trace.canHold(this.inView) ? this.inView : [];
        this.chunks = new Map();
        for (const number of wanted) {
            const chunk = trace.peek(number);
            if (chunk) {
                this.chunks.set(number, chunk);
            }
        }
        /* A few at a time and the newest first, since the view may soon move on. */
        const missing = wanted.filter((number) => !this.chunks.has(number)).slice(-8);
        if (missing.length) {
            Promise.all(missing.map((number) => trace.load(number))).then(this.redraw);
        }
        this.barSets = [trace.bars, ...Array.from(this.chunks.values(), ({bars}) => bars)];
        this.isWhole = wanted === this.inView;
    }

    draw() {
        const {canvas, view, box, layout, measure} = this;
        const [width, height] = [box.clientWidth, box.clientHeight];
        if (!width) {
            return;
        }
        const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
        if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) {
            [canvas.width, canvas.height] = pixels;
        }
        view.left = clamp(Math.round(width / 5), 100, 150);
        view.width = Math.max(1, width - view.left);
        this.fitScrollBar();
        this.gatherChunks();
        this.painter.paint(box.scrollTop, height);

        const [shown, all] = [layout.shown.length, layout.order.length].map(formatCount);
        byId("narrowed").textContent = shown === all ? "" : `${shown} of ${all} lanes`;
        const advice = this.isWhole ? "" : ", zoom in for detail";
        byId("extent").textContent = `${formatDuration(view.to - view.from)} in view${advice}`;
        const length = Math.abs(measure[1] - measure[0]);
        byId("measure").textContent =
            measure.length ? `↔ ${formatDuration(length, Math.max(1, length / 1e4))}` : "";
    }

    /** @param {Bar} bar */
    labelOf({isState, lane, what, begin}) {
        const {actors, stateNames, classes} = this.trace.index;
        if (isState) {
            return this.trace.lanes[lane].kind === "cpu" ? actors[what].label : stateNames[what];
        }
        const text = (begin >= 0 && this.trace.peekEvent(begin)?.text) || "";
        return `${classes[what].function || classes[what].name} ${text}`.trim();
    }

    /**
     * @param {number} lane
     * @param {number} x
     */
    tickAt(lane, x) {
        const {view, search} = this;
        /** @type {TraceEvent | undefined} */
        let nearest;
        let least = REACH;
        /* Where ticks crowd, a match is what is meant. */
        for (const ofMatches of search.isEmpty ? [false] : [true, false]) {
            for (const [number, chunk] of nearest ? [] : this.chunks) {
                const only = ofMatches ? search.matches[number]?.offsets : undefined;
                const {offsets, times} = chunk.ticks(only).get(lane) || {offsets: [], times: []};
                const after = lowerBound(times, view.timeAt(x));
                for (const i of [after - 1, after]) {
                    const distance = Math.abs(view.xOf(times[i]) - x);
                    if (distance <= least) {
                        [nearest, least] = [chunk.at(offsets[i]), distance];
                    }
                }
            }
        }
        return nearest;
    }

    /**
     * @param {number} lane
     * @param {number | null} row
     * @param {number} x
     */
    barAt(lane, row, x) {
        for (const reach of [0, 2]) {
            const [from, to] = [this.view.timeAt(x - reach), this.view.timeAt(x + reach)];
            for (const bars of this.barSets.map((set) => set.row(lane, row))) {
                const bar = bars[bisect(bars.length, (i) => bars[i].stop < from)];
                if (bar?.start <= to) {
                    return bar;
                }
            }
        }
        return undefined;
    }

    /**
     * What is under the pointer.
     * @param {MouseEvent} pointer
     * @returns {{label?: Lane, bar?: Bar, event?: TraceEvent}}
     */
    hit({offsetX: x, offsetY}) {
        const y = offsetY - AXIS_HEIGHT + this.box.scrollTop;
        const band = this.layout.bands[this.layout.placeAt(y)];
        if (!band || offsetY < AXIS_HEIGHT || y < band.statesTop - 3) {
            return {};
        }
        const {lane, ticksTop, rowsTop, rows} = band;
        if (x < this.view.left) {
            return {label: lane};
        }
        if (y < ticksTop && lane.hasStates) {
            return {bar: this.barAt(lane.number, null, x)};
        }
        if (y >= rowsTop && rows) {
            const depth = Math.min(rows - 1, Math.floor((y - rowsTop) / ROW_HEIGHT));
            return {bar: this.barAt(lane.number, lane.firstRow + depth, x)};
        }
        return {event: this.tickAt(lane.number, x)};
    }

    /** @param {MouseEvent} pointer */
    showTip(pointer) {
        const tip = byId("tip");
        const {bar, event} = this.hit(pointer);
        let text = event ? `${event.title} ${event.text}` : "";
        if (bar) {
            const bound = bar.begin < 0 || bar.end < 0 ? "at least " : "";
            text = `${bound}${formatDuration(bar.stop - bar.start)}: ${this.labelOf(bar)}`;
        }
        tip.textContent = text.slice(0, 300);
        tip.hidden = !text;
        tip.style.left = `${clamp(pointer.clientX - 40, 0, window.innerWidth - 460)}px`;
        tip.style.top = `${pointer.clientY + 16}px`;
    }

    /** @param {MouseEvent} pointer */
    click(pointer) {
        const {label, bar, event} = this.hit(pointer);
        const number = bar ? [bar.begin, bar.end].find((n) => n >= 0) : event?.number;
        if (label) {
            this.layout.toggle(label);
            this.redraw();
        } else if (number !== undefined) {
            this.page.choose(number, {bar, keepView: true, extend: pointer.shiftKey});
        }
    }

    /* A drag moves the view. On the axis, or with Shift, it measures. */
    listenToPointer() {
        const {canvas, view} = this;
        /** @type {{last: PointerEvent, travelled: number, measureFrom: number | null} | null} */
        let drag = null;
        const timeOf = (/** @type {PointerEvent} */ pointer) =>
            this.hit(pointer).event?.time ?? Math.round(view.timeAt(pointer.offsetX));
        canvas.addEventListener("pointerdown", (pointer) => {
            const measures = pointer.shiftKey || pointer.offsetY < AXIS_HEIGHT;
            canvas.setPointerCapture(pointer.pointerId);
            drag = {last: pointer, travelled: 0, measureFrom: measures ? timeOf(pointer) : null};
        });
        canvas.addEventListener("pointermove", (pointer) => {
            if (drag && pointer.buttons) {
                const dx = drag.last.clientX - pointer.clientX;
                const dy = drag.last.clientY - pointer.clientY;
                drag.travelled += Math.hypot(dx, dy);
                drag.last = pointer;
                if (drag.measureFrom === null) {
                    view.pan(dx);
                    this.box.scrollTop += dy;
                } else {
                    this.setMeasure([drag.measureFrom, timeOf(pointer)]);
                }
            }
            this.showTip(pointer);
        });
        canvas.addEventListener("pointerup", (pointer) => {
            if (drag && drag.travelled < 4 && pointer.button === 0) {
                this.click(pointer);
            }
            drag = null;
        });
        canvas.addEventListener("dblclick", (pointer) => {
            const {bar} = this.hit(pointer);
            if (bar) {
                view.frame(bar.start, bar.stop);
            } else if (pointer.offsetX >= view.left) {
                view.zoom(0.1, view.timeAt(pointer.offsetX));
            }
        });
        canvas.addEventListener("pointerleave", () => (byId("tip").hidden = true));
    }

    /* Over the labels, the wheel scrolls the lanes. */
    listenToWheel() {
        const {view} = this;
        this.canvas.addEventListener("wheel", (wheel) => {
            if (wheel.offsetX >= view.left) {
                const pixels = wheel.deltaMode ? 30 : 1;
                wheel.preventDefault();
                view.pan(wheel.deltaX * pixels);
                view.zoom(1.003 ** (wheel.deltaY * pixels), view.timeAt(wheel.offsetX));
            }
        }, {passive: false});
    }
}
