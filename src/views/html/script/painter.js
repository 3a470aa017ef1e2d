/*
 * Paints the timeline. It steps from pixel to pixel by binary search, so a frame's cost does not
 * grow with the number of events in view. When they are too many to unpack, the index stands in.
 */
/* global bisect, lowerBound, clamp, formatDuration, AXIS_HEIGHT, ROW_HEIGHT, TICKS_HEIGHT */
/* exported Painter */

const FONT = "11px system-ui, sans-serif";
const LETTER_WIDTH = 6;
const THEME_COLOURS = ["paper", "panel", "line", "ink", "quiet", "accent", "danger", "caution",
    "running", "runnable", "sleeping", "blocked"];

/** @param {string} name */
function colourOfName(name) {
    let hash = 7;
    for (let i = 0; i < name.length; i++) {
        hash = (hash * 131 + name.charCodeAt(i)) % 3593;
    }
    return `hsl(${30 + hash % 290}, 58%, 76%)`;
}

class Painter {
    /** @param {Timeline} timeline */
    constructor(timeline) {
        const {classes, actors} = timeline.trace.index;
        this.timeline = timeline;
        this.trace = timeline.trace;
        this.view = timeline.view;
        this.layout = timeline.layout;
        this.pen = /** @type {CanvasRenderingContext2D} */ (timeline.canvas.getContext("2d"));
        this.classColours = classes.map(({name}) => colourOfName(name));
        this.actorColours = actors.map(({label}) => colourOfName(label));
        /** @type {Record<string, string>} */
        this.theme = {};
    }

    get right() {
        return this.view.left + this.view.width;
    }

    /**
     * @param {number} scroll
     * @param {number} height
     */
    paint(scroll, height) {
        const {pen, layout} = this;
        const style = getComputedStyle(document.documentElement);
        THEME_COLOURS.forEach((name) => (this.theme[name] = style.getPropertyValue(`--${name}`)));
        const bands =
            layout.bands.slice(layout.placeAt(scroll), layout.placeAt(scroll + height) + 1);

        pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
        pen.clearRect(0, 0, this.right, height);
        pen.font = FONT;
        pen.textBaseline = "middle";
        pen.save();
        pen.translate(0, AXIS_HEIGHT - scroll);
        bands.forEach((band) => this.paintBand(band, scroll, scroll + height));
        this.paintSummaries(new Map(bands.map((band) => [band.lane.number, band])));
        this.paintCauses();
        this.paintMarks();
        bands.forEach((band) => this.paintLabel(band, scroll));
        pen.restore();
        this.paintAxis();
        this.paintMeasure(height);
        this.paintRule(this.timeline.chosen?.time ?? NaN, "accent", 1, height);
        this.paintRule(this.trace.cause?.time ?? NaN, "danger", 2, height);
    }

    /**
     * @param {string} colour
     * @param {[number, number, number, number]} box
     */
    fill(colour, ...box) {
        this.pen.fillStyle = this.theme[colour] || colour;
        this.pen.fillRect(...box);
    }

    /**
     * The left edge and the width of a stretch of time, cut to the view.
     * @param {number} start
     * @param {number} stop
     */
    extent(start, stop) {
        const {view} = this;
        const left = Math.floor(view.xOf(Math.max(start, view.from)));
        return [left, Math.max(1, Math.floor(view.xOf(Math.min(stop, view.to))) - left)];
    }

    /**
     * @param {Band} band
     * @param {number} top Of what is in view.
     * @param {number} bottom
     */
    paintBand({lane, statesTop, ticksTop, rowsTop, rows}, top, bottom) {
        const {barSets, chunks, search} = this.timeline;
        for (const bars of barSets) {
            this.paintBars(bars.row(lane.number, null), statesTop, ticksTop - statesTop);
            for (let i = 0, y = rowsTop; i < rows && y < bottom; i++, y += ROW_HEIGHT) {
                if (y + ROW_HEIGHT > top) {
                    this.paintBars(bars.row(lane.number, lane.firstRow + i), y, ROW_HEIGHT);
                }
            }
        }
        this.pen.fillStyle = this.theme[search.isEmpty ? "quiet" : "line"];
        for (const chunk of chunks.values()) {
            this.paintTicks(chunk.ticks().get(lane.number)?.times, ticksTop + 2, 1);
        }
        this.pen.fillStyle = this.theme.accent;
        for (const [number, chunk] of chunks) {
            const only = search.matches[number]?.offsets;
            this.paintTicks(only && chunk.ticks(only).get(lane.number)?.times, ticksTop + 2, 2);
        }
    }

    /**
     * @param {number[] | undefined} times
     * @param {number} y
     * @param {number} width
     */
    paintTicks(times = [], y, width) {
        const {view, pen} = this;
        let [left, right] = [0, 0];
        for (let i = lowerBound(times, view.from); times[i] <= view.to;) {
            const x = Math.floor(view.xOf(times[i]));
            /* Ticks that touch are painted as one. */
            if (x > right) {
                pen.fillRect(left, y, right - left, TICKS_HEIGHT - 4);
                left = x;
            }
            right = x + width;
            i = lowerBound(times, view.timeAt(x + 1), i + 1);
        }
        pen.fillRect(left, y, right - left, TICKS_HEIGHT - 4);
    }

    /** @param {Bar} bar */
    colourOf({isState, lane, what}) {
        if (isState && this.trace.lanes[lane].kind !== "cpu") {
            return this.theme[this.trace.index.stateNames[what]] || "transparent";
        }
        return (isState ? this.actorColours : this.classColours)[what];
    }

    /**
     * Passes over the bars that end within a pixel already painted.
     * @param {Bar[]} bars
     * @param {number} y
     * @param {number} height
     */
    paintBars(bars, y, height) {
        const {view, pen} = this;
        let done = view.from;
        const isDone = (/** @type {number} */ i) => bars[i].stop < done;
        for (let i = bisect(bars.length, isDone); i < bars.length && bars[i].start <= view.to;) {
            const [x, width] = this.extent(bars[i].start, bars[i].stop);
            const hasLabel = height === ROW_HEIGHT;
            const gap = Number(hasLabel && width > 3);
            /* The index has only a few of the short ones, which would pass for all there are. */
            if (this.timeline.isWhole || width > 3) {
                this.fill(this.colourOf(bars[i]), x, y, width - gap, height - 1);
            }
            if (hasLabel && width > 4 * LETTER_WIDTH) {
                const label = this.timeline.labelOf(bars[i]).slice(0, width / LETTER_WIDTH - 1);
                pen.fillStyle = "#1c2430";
                pen.fillText(label, x + 3, y + height / 2, width - 6);
            }
            done = view.timeAt(x + width + 0.5);
            i = bisect(bars.length, isDone, i + 1);
        }
    }

    /**
     * What the index says: losses, and for a chunk that is not unpacked, where it has events. The
     * more there are to a pixel, the darker.
     * @param {Map<number, Band>} bands
     */
    paintSummaries(bands) {
        const {pen, timeline: {inView, chunks, search}} = this;
        for (const number of inView.filter((n) => !chunks.has(n))) {
            const {lanes} = this.trace.chunks[number];
            for (let i = 0; i < lanes.length; i += 4) {
                const band = bands.get(lanes[i]);
                if (band) {
                    const [x, width] = this.extent(lanes[i + 2], lanes[i + 3]);
                    pen.globalAlpha = clamp(0.2 + Math.log10(lanes[i + 1] / width) / 5, 0.2, 1);
                    this.fill(search.isEmpty ? "quiet" : "line", x, band.ticksTop + 2, width,
                        TICKS_HEIGHT - 4);
                }
            }
        }
        pen.globalAlpha = 1;
        for (const number of inView) {
            const found = chunks.has(number) ? undefined : search.matches[number]?.lanes;
            found?.forEach(([first, last], lane) => {
                const [x, width] = this.extent(first, last);
                const y = bands.get(lane)?.ticksTop ?? NaN;
                this.fill("accent", x, y + 2, Math.max(width, 2), TICKS_HEIGHT - 4);
            });
            const {losses} = this.trace.chunks[number];
            for (let i = 0; i < losses.length; i += 2) {
                this.paintAcross(bands.get(losses[i]), losses[i + 1], "caution");
            }
        }
    }

    /**
     * @param {Band | undefined} band
     * @param {number} time
     * @param {string} colour
     */
    paintAcross(band, time, colour) {
        if (band && this.view.has(time)) {
            const x = Math.floor(this.view.xOf(time));
            this.fill(colour, x, band.statesTop, 3, band.bottom - band.statesTop);
        }
    }

    paintCauses() {
        for (const {lane, time, reported} of this.trace.failures) {
            this.paintAcross(reported ? undefined : this.layout.bandOf(lane), time, "danger");
        }
    }

    /* Outlines the chosen bars, and joins the events of a request or a wake-up across lanes. */
    paintMarks() {
        const {pen, view, layout, timeline: {marks}} = this;
        pen.strokeStyle = pen.fillStyle = this.theme.ink;
        pen.lineWidth = 1.5;
        for (const bar of marks.bars) {
            const box = layout.boxOf(bar);
            if (box && bar.stop >= view.from && bar.start <= view.to) {
                const [x, width] = this.extent(bar.start, bar.stop);
                pen.strokeRect(x, box[0], width, box[1] - 1);
            }
        }
        const line = new Path2D();
        for (const {time, lane} of marks.path) {
            const band = layout.bandOf(lane);
            if (band) {
                const x = clamp(view.xOf(time), -1e6, 1e6);
                const y = band.ticksTop + TICKS_HEIGHT / 2;
                line.lineTo(x, y);
                pen.fillRect(x - 3, y - 3, 6, 6);
            }
        }
        pen.stroke(line);
    }

    /**
     * @param {Band} band
     * @param {number} scroll
     */
    paintLabel({lane, heading, top, statesTop, bottom, rows}, scroll) {
        const {pen, view: {left}, layout} = this;
        const canFold = lane.rows > layout.foldedRows(lane);
        const y = clamp(scroll + 11, statesTop + 7, bottom - (canFold ? 24 : 10));
        this.fill("panel", 0, top, left, bottom - top);
        this.fill("line", 0, bottom - 1, this.right, 1);
        if (heading) {
            this.fill("line", 0, top, this.right, statesTop - top - 3);
            pen.fillStyle = this.theme.ink;
            pen.font = `bold ${FONT}`;
            pen.fillText(heading, 6, top + 11);
            pen.font = FONT;
        }
        pen.fillStyle = this.theme[layout.blamed.has(lane.number) ? "danger" : "ink"];
        pen.fillText(lane.label, 10, y, left - 16);
        if (canFold) {
            pen.fillStyle = this.theme.accent;
            pen.fillText(rows < lane.rows ? `▸ all ${lane.rows} rows` : "▾ fewer rows", 10, y + 14);
        }
    }

    /* Times count from the dump, so they are negative. */
    paintAxis() {
        const {pen, trace, view} = this;
        const perPixel = (view.to - view.from) / view.width;
        const least = Math.max(1, 110 * perPixel);
        const power = 10 ** Math.floor(Math.log10(least));
        const step = power * ([1, 2, 5].find((factor) => factor * power >= least) || 10);
        const last = Math.floor((Math.min(view.to, trace.last) - trace.end) / step);
        const nameOfEnd = trace.cause ? trace.cause.kind.replace("signal", "crash") : "end";
        this.fill("paper", 0, 0, this.right, AXIS_HEIGHT);
        pen.textAlign = "right";
        for (let n = 0; n < 100 && trace.end + (last - n) * step >= view.from; n++) {
            const time = (last - n) * step;
            const x = Math.floor(view.xOf(trace.end + time));
            this.fill("quiet", x, 5, 1, AXIS_HEIGHT - 5);
            pen.fillText(time ? formatDuration(time, step) : nameOfEnd, x - 5, 10);
        }
        pen.textAlign = "left";
    }

    /** @param {number} height */
    paintMeasure(height) {
        const {measure} = this.timeline;
        const [start, stop] = [Math.min(...measure), Math.max(...measure)];
        if (measure.length && stop >= this.view.from && start <= this.view.to) {
            const [x, width] = this.extent(start, stop);
            this.pen.globalAlpha = 0.18;
            this.fill("accent", x, 0, width, height);
            this.pen.globalAlpha = 1;
            this.fill("accent", x, AXIS_HEIGHT - 3, width, 3);
        }
    }

    /**
     * @param {number} time
     * @param {string} colour
     * @param {number} width
     * @param {number} height
     */
    paintRule(time, colour, width, height) {
        const x = Math.floor(this.view.xOf(time));
        if (this.view.has(time)) {
            this.fill(colour, x, AXIS_HEIGHT, width, height);
            this.pen.fill(new Path2D(`M${x + width / 2} ${AXIS_HEIGHT + 6}l-5 -7h10z`));
        }
    }
}
