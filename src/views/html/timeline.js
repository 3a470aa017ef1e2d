/*
 * A lane for each thread, on a canvas. Drawing steps from pixel to pixel by binary search, so a
 * frame costs the same whatever the number of events in view.
 */
/* global byId, make, lowerBound, formatDuration */
/* exported Timeline */

const LABEL_WIDTH = 150;
const AXIS_HEIGHT = 20;
const ROW_HEIGHT = 15;
const STATE_HEIGHT = 7;
const LANE_PADDING = 3;
const SHORTEST_VIEW_NS = 20;
const DRAWN_STATES = ["running", "runnable", "sleeping", "blocked"];

/** @param {string} name */
function colourOfName(name) {
    let hash = 7;
    for (let i = 0; i < name.length; i++) {
        hash = (hash * 131 + name.charCodeAt(i)) % 3593;
    }
    return `hsl(${70 + hash % 250}, 55%, 76%)`;
}

/** @param {string} name */
function themeColour(name) {
    return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** @param {Lane} lane */
function laneHeight(lane) {
    const states = lane.states.starts.length ? STATE_HEIGHT : 0;
    return 2 * LANE_PADDING + states + ROW_HEIGHT * (lane.spans.length + 1);
}

class Timeline {
    /**
     * @param {Trace} trace
     * @param {(event: number) => void} onChoose
     */
    constructor(trace, onChoose) {
        this.trace = trace;
        this.onChoose = onChoose;
        this.box = byId("lanes");
        this.canvas = /** @type {HTMLCanvasElement} */ (this.box.firstElementChild);
        this.pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
        this.colours = trace.data.classes.map(([name]) => colourOfName(name));
        this.blamed = trace.lanes[trace.data.cause < 0 ? -1 : trace.laneOf(trace.data.cause)];
        this.lanes = [...trace.lanes].sort((a, b) => this.rank(a) - this.rank(b));
        this.tops = [0];
        this.lanes.forEach((lane, i) => this.tops.push(this.tops[i] + laneHeight(lane)));
        /** @type {Map<Lane, number[]> | null} The times of the events that a search found. */
        this.found = null;
        this.chosen = -1;
        this.from = 0;
        this.to = 1;
        this.width = 1;
        this.height = 1;
        this.pending = false;

        this.showLegend();
        this.listenToPointer();
        this.listenToKeys();
        this.resize();
        window.addEventListener("resize", () => this.resize());
        this.box.addEventListener("scroll", () => this.redraw());
        matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
        this.showHistory();
    }

    /** @param {Lane} lane */
    rank(lane) {
        if (lane.tid < 0) {
            return 2 ** 32;
        }
        return lane === this.blamed ? -1 : lane.tid;
    }

    showLegend() {
        for (const state of this.trace.data.states.length ? DRAWN_STATES : []) {
            const key = make("span", "", state);
            key.style.borderColor = `var(--${state})`;
            byId("legend").append(key);
        }
    }

    resize() {
        const whole = AXIS_HEIGHT + this.tops[this.lanes.length];
        this.height = Math.min(whole, Math.floor(0.36 * window.innerHeight));
        this.canvas.style.height = `${this.height}px`;
        /** @type {HTMLElement} */ (this.box.lastElementChild).style.height =
            `${whole - this.height}px`;
        this.width = Math.max(1, this.canvas.clientWidth - LABEL_WIDTH);
        this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
        this.canvas.height = this.height * devicePixelRatio;
        this.redraw();
    }

    /**
     * @param {number} from
     * @param {number} to
     */
    show(from, to) {
        const margin = Math.max(this.trace.last, SHORTEST_VIEW_NS) / 20;
        const length = Math.min(Math.max(to - from, SHORTEST_VIEW_NS), 22 * margin);
        this.from = Math.max(-margin, Math.min(from, this.trace.last + margin - length));
        this.to = this.from + length;
        this.redraw();
    }

    /**
     * @param {number} from
     * @param {number} to
     */
    showWithMargin(from, to) {
        const margin = Math.max(to - from, SHORTEST_VIEW_NS) / 40;
        this.show(from - margin, to + margin);
    }

    /* Notes may be days older than the rest, which they would squeeze into one pixel. */
    showHistory() {
        const {trace} = this;
        const first = trace.times.findIndex((_, event) => trace.kindOf(event) !== "note");
        this.showWithMargin(first < 0 ? 0 : trace.times[first], trace.end);
    }

    showEnd() {
        const {trace} = this;
        this.showWithMargin(trace.times[trace.lastEvents()[0]] || 0, trace.end);
    }

    /**
     * @param {number} factor
     * @param {number} [centre]
     */
    zoom(factor, centre) {
        const chosen = this.trace.times[this.chosen];
        const usual = chosen >= this.from && chosen <= this.to ? chosen : (this.from + this.to) / 2;
        const still = centre === undefined ? usual : centre;
        const bounded = Math.max(factor, SHORTEST_VIEW_NS / (this.to - this.from));
        this.show(still - (still - this.from) * bounded, still + (this.to - still) * bounded);
    }

    /** @param {number} pixels */
    pan(pixels) {
        const ns = pixels * (this.to - this.from) / this.width;
        this.show(this.from + ns, this.to + ns);
    }

    /** @param {number} event */
    choose(event) {
        const time = this.trace.times[event];
        const place = this.lanes.indexOf(this.trace.lanes[this.trace.laneOf(event)]);
        const lowest = this.tops[place + 1] - (this.height - AXIS_HEIGHT);
        this.chosen = event;
        this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, lowest), this.tops[place]);
        if (time < this.from || time > this.to) {
            this.pan(this.xOf(time) - LABEL_WIDTH - this.width / 2);
        }
        this.redraw();
    }

    /** @param {Uint32Array | null} events */
    highlight(events) {
        /** @type {number[][]} */
        const times = this.trace.lanes.map(() => []);
        for (const event of events || []) {
            times[this.trace.laneOf(event)].push(this.trace.times[event]);
        }
        this.found = events && new Map(this.trace.lanes.map((lane, i) => [lane, times[i]]));
        this.redraw();
    }

    /** @param {number} time */
    xOf(time) {
        return LABEL_WIDTH + (time - this.from) * this.width / (this.to - this.from);
    }

    /** @param {number} x */
    timeAt(x) {
        return this.from + (x - LABEL_WIDTH) * (this.to - this.from) / this.width;
    }

    redraw() {
        if (!this.pending) {
            this.pending = true;
            requestAnimationFrame(() => this.draw());
        }
    }

    draw() {
        const {pen} = this;
        const scroll = this.box.scrollTop;
        this.pending = false;
        pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
        pen.clearRect(0, 0, LABEL_WIDTH + this.width, this.height);
        pen.font = "11px system-ui, sans-serif";
        pen.textBaseline = "middle";
        for (let i = lowerBound(this.tops, scroll + 1) - 1; i < this.lanes.length; i++) {
            const y = AXIS_HEIGHT + this.tops[i] - scroll;
            if (y > this.height) {
                break;
            }
            this.drawLane(this.lanes[i], y);
        }
        this.drawAxis();
        if (this.chosen >= 0) {
            this.drawRule(this.trace.times[this.chosen], "accent", 1);
        }
        if (this.blamed) {
            this.drawRule(this.trace.times[this.trace.data.cause], "danger", 2);
        }
        byId("extent").textContent = `${formatDuration(this.to - this.from)} in view`;
    }

    /**
     * @param {number} time
     * @param {string} colour
     * @param {number} width
     */
    drawRule(time, colour, width) {
        const {pen} = this;
        const x = Math.floor(this.xOf(time));
        if (time >= this.from && time <= this.to) {
            pen.fillStyle = themeColour(colour);
            pen.fillRect(x, AXIS_HEIGHT, width, this.height);
            pen.fill(new Path2D(`M${x + width / 2} ${AXIS_HEIGHT + 6}l-5 -7h10z`));
        }
    }

    /* Times count from the dump, so they are negative. */
    drawAxis() {
        const {pen, trace} = this;
        const least = Math.max(1, 110 * (this.to - this.from) / this.width);
        const power = 10 ** Math.floor(Math.log10(least));
        const step = power * ([1, 2, 5].find((factor) => factor * power >= least) || 10);
        const last = Math.floor((Math.min(this.to, trace.last) - trace.end) / step);
        pen.fillStyle = themeColour("paper");
        pen.fillRect(0, 0, LABEL_WIDTH + this.width, AXIS_HEIGHT);
        pen.fillStyle = themeColour("quiet");
        pen.textAlign = "right";
        for (let n = 0; n < 100 && trace.end + (last - n) * step >= this.from; n++) {
            const time = (last - n) * step;
            const x = Math.floor(this.xOf(trace.end + time));
            pen.fillRect(x, 5, 1, AXIS_HEIGHT - 5);
            pen.fillText(time ? formatDuration(time, step) : this.nameOfEnd(), x - 5, 10);
        }
        pen.textAlign = "left";
    }

    nameOfEnd() {
        const kind = this.blamed && /kind="?(\w+)/.exec(this.trace.textOf(this.trace.data.cause));
        return kind ? kind[1].replace("signal", "crash") : "end";
    }

    /**
     * @param {Lane} lane
     * @param {number} top
     */
    drawLane(lane, top) {
        const {pen} = this;
        const height = laneHeight(lane);
        let y = top + LANE_PADDING;
        if (lane.states.starts.length) {
            this.drawStates(lane.states, y);
            y += STATE_HEIGHT;
        }
        for (const row of lane.spans) {
            this.drawSpans(row, y);
            y += ROW_HEIGHT;
        }
        this.drawTicks(lane.times, this.found ? "line" : "quiet", y + 3, ROW_HEIGHT - 5, 1);
        if (this.found) {
            this.drawTicks(this.found.get(lane) || [], "accent", y + 1, ROW_HEIGHT - 1, 2);
        }
        this.drawTicks(lane.losses, "caution", top, height, 3);

        pen.fillStyle = themeColour("panel");
        pen.fillRect(0, top, LABEL_WIDTH, height);
        pen.fillStyle = themeColour("line");
        pen.fillRect(0, top + height - 1, LABEL_WIDTH + this.width, 1);
        pen.fillStyle = themeColour(lane === this.blamed ? "danger" : "ink");
        pen.fillText(lane.label, 10, top + 11, LABEL_WIDTH - 16);
    }

    /**
     * @param {number[]} times
     * @param {string} colour
     * @param {number} y
     * @param {number} height
     * @param {number} width
     */
    drawTicks(times, colour, y, height, width) {
        this.pen.fillStyle = themeColour(colour);
        let [left, right] = [0, 0];
        for (let i = lowerBound(times, this.from); times[i] <= this.to;) {
            const x = Math.floor(this.xOf(times[i]));
            /* Ticks that touch are painted as one. */
            if (x > right) {
                this.pen.fillRect(left, y, right - left, height);
                left = x;
            }
            right = x + width;
            i = lowerBound(times, this.timeAt(x + 1), i + 1);
        }
        this.pen.fillRect(left, y, right - left, height);
    }

    /**
     * Visits the intervals in view, passing over those that end within a pixel already drawn.
     * @param {Intervals} intervals
     * @param {(value: number, x: number, width: number) => void} paint
     */
    eachVisible({starts, ends, values}, paint) {
        for (let i = lowerBound(ends, this.from); starts[i] <= this.to;) {
            const left = Math.floor(this.xOf(Math.max(starts[i], this.from)));
            const right = Math.max(left + 1, Math.floor(this.xOf(Math.min(ends[i], this.to))));
            paint(values[i], left, right - left);
            i = lowerBound(ends, this.timeAt(right + 0.5), i + 1);
        }
    }

    /**
     * @param {Intervals} states
     * @param {number} y
     */
    drawStates(states, y) {
        const colours = this.trace.data.stateNames.map(themeColour);
        this.eachVisible(states, (state, x, width) => {
            this.pen.fillStyle = colours[state] || "transparent";
            this.pen.fillRect(x, y, width, STATE_HEIGHT - 1);
        });
    }

    /**
     * @param {Intervals} row
     * @param {number} y
     */
    drawSpans(row, y) {
        const {pen} = this;
        this.eachVisible(row, (event, x, width) => {
            pen.fillStyle = this.colours[this.trace.classOf(event)];
            pen.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
            if (width > 28) {
                const name = this.trace.nameOf(event).slice(0, (width - 6) / 6);
                pen.fillStyle = "#1c2430";
                pen.fillText(name, x + 3, y + ROW_HEIGHT / 2, width - 6);
            }
        });
    }

    /**
     * The event under the pointer, or -1, and a few words about what is there.
     * @param {MouseEvent} pointer
     * @returns {[number, string]}
     */
    hit({offsetX: x, offsetY: y}) {
        const {trace} = this;
        const down = y - AXIS_HEIGHT + this.box.scrollTop;
        const place = lowerBound(this.tops, down + 1) - 1;
        const lane = this.lanes[place];
        if (!lane || x < LABEL_WIDTH || y < AXIS_HEIGHT) {
            return [-1, ""];
        }
        const above = LANE_PADDING + (lane.states.starts.length ? STATE_HEIGHT : 0);
        const row = Math.floor((down - this.tops[place] - above) / ROW_HEIGHT);
        const intervals = row < 0 ? lane.states : lane.spans[row];
        if (!intervals) {
            const after = lowerBound(lane.times, this.timeAt(x));
            const distance = (/** @type {number} */ i) => Math.abs(this.xOf(lane.times[i]) - x);
            const [i] = [after - 1, after].filter((j) => distance(j) <= 5)
                .sort((a, b) => distance(a) - distance(b));
            const event = i === undefined ? -1 : lane.events[i];
            return [event, event < 0 ? "" : `${trace.nameOf(event)} ${trace.textOf(event)}`];
        }
        const i = lowerBound(intervals.ends, this.timeAt(x - 1));
        if (!(intervals.starts[i] <= this.timeAt(x + 1))) {
            return [-1, ""];
        }
        const value = intervals.values[i];
        const length = formatDuration(intervals.ends[i] - intervals.starts[i]);
        if (row < 0) {
            return [-1, `${trace.data.stateNames[value]} for ${length}`];
        }
        const bound = trace.partners[value] < 0 ? "at least " : "";
        return [value, `${trace.nameOf(value)}, ${bound}${length} ${trace.textOf(value)}`];
    }

    /** @param {MouseEvent} pointer */
    showTip(pointer) {
        const tip = byId("tip");
        tip.textContent = this.hit(pointer)[1].slice(0, 300);
        tip.hidden = !tip.textContent;
        tip.style.right = `${Math.max(0, window.innerWidth - pointer.clientX - 40)}px`;
        tip.style.top = `${pointer.clientY + 16}px`;
    }

    listenToPointer() {
        const {canvas} = this;
        /** @type {PointerEvent | null} */
        let held = null;
        let travelled = 0;
        canvas.addEventListener("pointerdown", (pointer) => {
            canvas.setPointerCapture(pointer.pointerId);
            held = pointer;
            travelled = 0;
        });
        canvas.addEventListener("pointermove", (pointer) => {
            if (held && pointer.buttons) {
                const [dx, dy] = [held.clientX - pointer.clientX, held.clientY - pointer.clientY];
                travelled += Math.hypot(dx, dy);
                this.pan(dx);
                this.box.scrollTop += dy;
                held = pointer;
            }
            this.showTip(pointer);
        });
        canvas.addEventListener("pointerup", (pointer) => {
            const [event] = this.hit(pointer);
            held = null;
            if (travelled < 4 && event >= 0) {
                this.onChoose(event);
            }
        });
        canvas.addEventListener("pointerleave", () => (byId("tip").hidden = true));
        canvas.addEventListener("wheel", (wheel) => {
            /* Over the names, the wheel scrolls the lanes. */
            if (wheel.offsetX >= LABEL_WIDTH) {
                const pixels = wheel.deltaMode ? 30 : 1;
                wheel.preventDefault();
                this.pan(wheel.deltaX * pixels);
                this.zoom(1.003 ** (wheel.deltaY * pixels), this.timeAt(wheel.offsetX));
            }
        }, {passive: false});
    }

    listenToKeys() {
        /** @type {[string, string[], () => void][]} A button, its keys, and what they do. */
        const actions = [
            ["zoom-in", ["+", "=", "w"], () => this.zoom(0.5)],
            ["zoom-out", ["-", "s"], () => this.zoom(2)],
            ["zoom-all", ["0"], () => this.showWithMargin(0, this.trace.last)],
            ["zoom-end", ["End"], () => this.showEnd()],
            ["", ["ArrowLeft", "a"], () => this.pan(-this.width / 5)],
            ["", ["ArrowRight", "d"], () => this.pan(this.width / 5)],
        ];
        for (const [id, , action] of actions.filter(([button]) => button)) {
            byId(id).addEventListener("click", action);
        }
        byId("timeline").addEventListener("keydown", (key) => {
            const found = actions.find(([, keys]) => keys.includes(key.key));
            if (found && !key.ctrlKey && !key.metaKey && !key.altKey) {
                key.preventDefault();
                found[2]();
            }
        });
    }
}
