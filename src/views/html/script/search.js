/*
 * The events that pass a query, as numbered rows. It goes through the chunks from the newest, and
 * keeps two bytes for each match. Without a query every event is a row, and nothing is unpacked.
 */
/* global Query, bisect, lowerBound, pause */
/* exported Search */

const PROGRESS_MS = 150;

/**
 * @typedef {object} Matches Those of one chunk.
 * @property {Uint16Array} offsets
 * @property {Map<number, number[]>} lanes The time of the first and of the last in each lane.
 */

class Search {
    /**
     * @param {string} text
     * @param {Trace} trace
     */
    constructor(text, trace) {
        this.text = text;
        this.trace = trace;
        this.query = new Query(text, trace);
        this.isEmpty = this.query.tests.length === 0;
        /** @type {(Matches | undefined)[]} */
        this.matches = trace.chunks.map(() => undefined);
        /** @type {Set<number>} Those that have a match. */
        this.lanes = new Set();
        /** The row of each chunk's first match, and then the number of rows. */
        this.rows = [...trace.chunks.map(({first}) => (this.isEmpty ? first : 0)),
            this.isEmpty ? trace.count : 0];
        this.progress = Number(this.isEmpty);
        this.isCancelled = false;
    }

    get count() {
        return this.rows[this.rows.length - 1];
    }

    /** @param {number} row */
    eventAt(row) {
        const chunk = bisect(this.rows.length, (i) => this.rows[i] <= row) - 1;
        const offset = row - this.rows[chunk];
        return this.trace.chunks[chunk].first + (this.matches[chunk]?.offsets[offset] ?? offset);
    }

    /**
     * The row of an event, or if it does not match, of the next one that does.
     * @param {number} event
     */
    rowOf(event) {
        const chunk = this.trace.chunkOf(event);
        if (this.isEmpty || chunk < 0) {
            return Math.max(event, 0);
        }
        const offset = event - this.trace.chunks[chunk].first;
        return this.rows[chunk] + lowerBound(this.matches[chunk]?.offsets || [], offset);
    }

    /** @param {number} event */
    has(event) {
        const row = this.rowOf(event);
        return row < this.count && this.eventAt(row) === event;
    }

    /** @param {Chunk} chunk */
    matchesIn(chunk) {
        const offsets = [];
        const lanes = new Map();
        for (let offset = 0; offset < chunk.times.length; offset++) {
            const event = chunk.at(offset);
            if (this.query.passes(event)) {
                offsets.push(offset);
                for (const lane of [event.actor.lane, event.actor.cpuLane]) {
                    lanes.set(lane, [lanes.get(lane)?.[0] ?? event.time, event.time]);
                }
            }
        }
        return {offsets: Uint16Array.from(offsets), lanes};
    }

    /**
     * @param {Map<number, Matches>} found Is emptied.
     * @param {number} progress
     */
    publish(found, progress) {
        for (const [chunk, matches] of found) {
            this.matches[chunk] = matches;
            matches.lanes.forEach((_, lane) => this.lanes.add(lane));
        }
        found.clear();
        this.matches.forEach((matches, i) => {
            this.rows[i + 1] = this.rows[i] + (matches?.offsets.length || 0);
        });
        this.progress = progress;
    }

    /** @param {() => void} onProgress Is also called at the end, unless it was cancelled. */
    async run(onProgress) {
        const {trace, query} = this;
        const numbers = this.isEmpty ? [] : trace.chunksBetween(query.from, query.to).reverse();
        const found = new Map();
        let shownAt = performance.now();
        let next = numbers.length ? trace.load(numbers[0], true) : null;
        for (let i = 0; next && !this.isCancelled; i++) {
            const chunk = await next;
            next = i + 1 < numbers.length ? trace.load(numbers[i + 1], true) : null;
            found.set(numbers[i], this.matchesIn(chunk));
            if (next && !this.isCancelled && performance.now() - shownAt > PROGRESS_MS) {
                this.publish(found, i / numbers.length);
                onProgress();
                await pause(0);
                shownAt = performance.now();
            }
        }
        if (!this.isCancelled) {
            if (!this.isEmpty) {
                this.publish(found, 1);
            }
            onProgress();
        }
    }
}
