/* A chunk of events that has been unpacked. Its forms for drawing and searching are made on use. */
/* global Fields, readBars, contentsOf, textOfBytes */
/* exported Chunk, BarSet */

/**
 * Bars by lane and row. Those of a row are in order and do not overlap.
 */
class BarSet {
    /** @param {Bar[]} bars */
    constructor(bars) {
        this.all = bars;
        /** @type {Map<number, Bar[]>} */
        this.rows = new Map();
        /** @type {Map<number, Bar> | undefined} */
        this.spansByEvent = undefined;
        for (const bar of bars) {
            const key = BarSet.keyOf(bar.lane, bar.isState ? null : bar.row);
            const row = this.rows.get(key);
            if (row) {
                row.push(bar);
            } else if (Math.abs(bar.row) < 2048) {
                this.rows.set(key, [bar]);
            }
        }
    }

    /**
     * @param {number} lane
     * @param {number | null} row
     */
    static keyOf(lane, row) {
        return 4096 * lane + (row === null ? 0 : 2048 + row);
    }

    /**
     * @param {number} lane
     * @param {number | null} row Null for its states.
     */
    row(lane, row) {
        return this.rows.get(BarSet.keyOf(lane, row)) || [];
    }

    /** @param {number} event Its begin or its end. */
    spanOf(event) {
        if (!this.spansByEvent) {
            this.spansByEvent = new Map();
            for (const bar of this.all.filter(({isState}) => !isState)) {
                this.spansByEvent.set(bar.begin, bar).set(bar.end, bar);
            }
        }
        return this.spansByEvent.get(event);
    }
}

class TraceEvent {
    /**
     * @param {Chunk} chunk
     * @param {number} offset
     */
    constructor(chunk, offset) {
        const {index} = chunk.trace;
        const items = chunk.data.events[offset];
        this.chunk = chunk;
        this.offset = offset;
        this.number = chunk.first + offset;
        this.time = chunk.times[offset];
        this.actor = index.actors[items[1]];
        this.class = index.classes[items[2]];
        this.fields = new Fields(index.fields, items, 3);
    }

    get title() {
        const {name, kind} = this.class;
        return kind === "begin" || kind === "end" ? `${name} ${kind}` : name;
    }

    get cpu() {
        return this.actor.cpu < 0 ? "" : `[${this.actor.cpu}]`;
    }

    /** What follows the title. */
    get text() {
        const story = this.chunk.trace.stories.get(this.number);
        return story ? `${story}; ${this.fields.text}` : this.fields.text;
    }

    /** All that the page shows of it as text. */
    get searchText() {
        const {searchTexts, trace} = this.chunk;
        if (!searchTexts[this.offset]) {
            const {label, lane, cpuLane} = this.actor;
            const parts = [label, this.cpu, this.title, this.text, trace.lanes[lane].label,
                cpuLane >= 0 && trace.lanes[cpuLane].label];
            for (const value of this.fields.items) {
                if (typeof value === "object") {
                    const isText = value.form === "text" || value.form === "string";
                    parts.push(value.full, value.typed, isText && textOfBytes(contentsOf(value)));
                }
            }
            searchTexts[this.offset] = parts.filter(Boolean).join(" ");
        }
        return searchTexts[this.offset];
    }

    /** The span that it begins or ends. */
    get span() {
        return this.chunk.bars.spanOf(this.number) || this.chunk.trace.bars.spanOf(this.number);
    }
}

/** @typedef {Map<number, {offsets: number[], times: number[]}>} Ticks Events by lane. */

class Chunk {
    /**
     * @param {Trace} trace
     * @param {ChunkSummary} summary
     * @param {ChunkData} data
     */
    constructor(trace, summary, data) {
        this.trace = trace;
        this.first = summary.first;
        this.data = data;
        this.times = new Float64Array(summary.count);
        for (let i = 0, time = summary.start; i < summary.count; i++) {
            time += data.events[i][0];
            this.times[i] = time;
        }
        /** @type {string[]} */
        this.searchTexts = new Array(summary.count);
        /** @type {BarSet | undefined} */
        this.barSet = undefined;
        /** @type {WeakMap<object, Ticks>} */
        this.tickSets = new WeakMap();
    }

    get bars() {
        this.barSet = this.barSet || new BarSet(readBars(this.data));
        return this.barSet;
    }

    /** @param {number} offset */
    at(offset) {
        return new TraceEvent(this, offset);
    }

    /** @param {Uint16Array} [only] The offsets of the events that are wanted; else all. */
    ticks(only) {
        let ticks = this.tickSets.get(only || this);
        if (!ticks) {
            ticks = new Map();
            for (const offset of only || this.times.keys()) {
                const {lane, cpuLane} = this.trace.index.actors[this.data.events[offset][1]];
                for (const number of cpuLane < 0 ? [lane] : [lane, cpuLane]) {
                    const own = ticks.get(number) || {offsets: [], times: []};
                    own.offsets.push(offset);
                    own.times.push(this.times[offset]);
                    ticks.set(number, own);
                }
            }
            this.tickSets.set(only || this, ticks);
        }
        return ticks;
    }

    /**
     * The steps of requests, as pairs of an event and the request's begin.
     * @param {(event: number, begin: number) => boolean} isWanted
     */
    steps(isWanted) {
        const {steps} = this.data;
        const found = [];
        for (let i = 0; i < steps.length; i += 2) {
            if (isWanted(steps[i], steps[i + 1])) {
                found.push({event: steps[i], begin: steps[i + 1]});
            }
        }
        return found;
    }
}
