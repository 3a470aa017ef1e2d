/* Which lanes the timeline has, in what order, and how high each part of them is. */
/* global bisect */
/* exported Layout, AXIS_HEIGHT, ROW_HEIGHT, TICKS_HEIGHT */

const AXIS_HEIGHT = 20;
const ROW_HEIGHT = 15;
const TICKS_HEIGHT = 14;
const STATE_HEIGHT = 9;
const HEADING_HEIGHT = 20;
const LANE_PADDING = 3;

/* How many rows of spans a lane has until it is unfolded. */
const FOLDED_ROWS = 6;
const FOLDED_ROWS_OF_BLAMED = 24;

const LANE_ORDER = ["requests", "thread", "none", "others", "cpu"];

/**
 * From the top: the heading of a process, states, ticks, and rows of spans. Each may be missing.
 * @typedef {object} Band
 * @property {Lane} lane
 * @property {string} heading
 * @property {number} top
 * @property {number} statesTop
 * @property {number} ticksTop
 * @property {number} rowsTop
 * @property {number} rows
 * @property {number} bottom
 */

class Layout {
    /** @param {Trace} trace */
    constructor(trace) {
        this.trace = trace;
        this.blamed = new Set(trace.failures.map(({lane}) => lane));
        /** @type {Set<number>} */
        this.unfolded = new Set();
        this.order = trace.lanes.filter((lane) => !this.repeatsHeading(lane))
            .map((lane) => ({lane, rank: this.rank(lane)}))
            .sort((a, b) => a.rank.map((n, i) => n - b.rank[i]).find(Boolean) || 0)
            .map(({lane}) => lane);
        this.shown = this.order;
        /** @type {Band[]} */
        this.bands = [];
        this.height = 0;
        this.place();
    }

    /**
     * Whether its only event says that its process was dumped along with another.
     * @param {Lane} lane
     */
    repeatsHeading({kind, number}) {
        const {index, chunks} = this.trace;
        const countIn = (/** @type {ChunkSummary} */ {lanes}) =>
            lanes.filter((_, i) => i % 4 === 1 && lanes[i - 1] === number);
        return kind === "none" && !this.blamed.has(number) &&
            index.causes.some(({lane}) => lane === number) &&
            chunks.flatMap(countIn).reduce((sum, count) => sum + count, 0) === 1;
    }

    /**
     * A dump is about its threads. A kernel trace alone is about the machine, so its CPUs lead.
     * @param {Lane} lane
     */
    rank({kind, process, number, pid, id}) {
        const leads = kind === "cpu" && !this.trace.index.processes.length;
        return [process < 0 ? 2 ** 32 : process, leads ? -1 : LANE_ORDER.indexOf(kind),
            Number(!this.blamed.has(number)), process < 0 && pid >= 0 ? pid : id, id];
    }

    /** @param {Lane} lane */
    foldedRows(lane) {
        return this.blamed.has(lane.number) ? FOLDED_ROWS_OF_BLAMED : FOLDED_ROWS;
    }

    /** @param {number} number */
    headingOf(number) {
        const {processes} = this.trace.index;
        if (number < 0) {
            return "the rest of the machine";
        }
        const {label, fate} = processes[number];
        return `${label} ${fate || ""}`;
    }

    place() {
        const hasHeadings = this.trace.index.processes.length > 1;
        this.height = 0;
        this.bands = this.shown.map((lane, i) => {
            const isFirst = hasHeadings && lane.process !== this.shown[i - 1]?.process;
            const top = this.height;
            const statesTop = top + (isFirst ? HEADING_HEIGHT : 0) + LANE_PADDING;
            const statesHeight = lane.kind === "cpu" ? ROW_HEIGHT : STATE_HEIGHT;
            const ticksTop = statesTop + (lane.hasStates ? statesHeight : 0);
            const rowsTop = ticksTop + (lane.kind === "requests" && lane.rows ? 0 : TICKS_HEIGHT);
            const rows = this.unfolded.has(lane.number)
                ? lane.rows : Math.min(lane.rows, this.foldedRows(lane));
            const heading = isFirst ? this.headingOf(lane.process) : "";
            this.height = rowsTop + rows * ROW_HEIGHT + LANE_PADDING;
            return {lane, heading, top, statesTop, ticksTop, rowsTop, rows, bottom: this.height};
        });
    }

    /** @param {Search} search */
    narrow(search) {
        const matching = this.order.filter(({number, label, kind, process}) =>
            search.lanes.has(number) || search.query.names(label) || (kind === "requests" &&
                [...search.lanes].some((lane) => this.trace.lanes[lane]?.process === process)));
        this.shown = matching.length ? matching : this.order;
        this.place();
    }

    /** @param {Lane} lane */
    toggle({number}) {
        if (!this.unfolded.delete(number)) {
            this.unfolded.add(number);
        }
        this.place();
    }

    /**
     * The place of the band at a height.
     * @param {number} y
     */
    placeAt(y) {
        return bisect(this.bands.length, (i) => this.bands[i].bottom <= y);
    }

    /** @param {number} number */
    bandOf(number) {
        return this.bands.find(({lane}) => lane.number === number);
    }

    /**
     * The top and the height of a bar, unless it is hidden.
     * @param {Bar} bar
     */
    boxOf({lane, row, isState}) {
        const band = this.bandOf(lane);
        if (band && isState) {
            return [band.statesTop, band.ticksTop - band.statesTop];
        }
        const depth = row - this.trace.lanes[lane].firstRow;
        return band && depth < band.rows ? [band.rowsTop + depth * ROW_HEIGHT, ROW_HEIGHT] : null;
    }
}
