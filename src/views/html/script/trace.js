/* The whole history: its index, and the chunks of events, of which only some are unpacked. */
/* global Chunk, BarSet, readBlock, bisect, whileBusy */
/* exported Trace */

/* By weightOf(). The timeline asks for no more than the first at once. */
const MOST_IN_VIEW = 32e6;
const MOST_UNPACKED = 64e6;

const LAST_EVENTS = 40;
const CHUNKS_FOR_LAST_EVENTS = 8;

/**
 * In proportion to the memory that a chunk takes when it is unpacked.
 * @param {ChunkSummary} summary
 */
function weightOf({size, count}) {
    return size + 50 * count;
}

/**
 * @param {Lane} lane
 * @param {Index} index
 */
function labelOfLane({kind, name, id, process}, {processes}) {
    return {
        thread: `${name || "thread"} ${id}`,
        requests: "requests",
        cpu: `CPU ${id}`,
        none: process in processes ? "whole process" : "no thread",
        others: "other processes",
    }[kind];
}

class Trace {
    /** @param {Index} index */
    constructor(index) {
        const newest = index.chunks[index.chunks.length - 1] || {first: 0, count: 0, end: 0};
        this.index = index;
        this.chunks = index.chunks;
        this.lanes = index.lanes;
        this.bars = new BarSet(index.bars);
        this.count = newest.first + newest.count;
        this.last = newest.end;
        /** Why the dump that the report is about was made. */
        this.cause = index.causes.find(({reported}) => reported);
        /** What times are shown relative to. Kernel events may go on a little after it. */
        this.end = this.cause ? this.cause.time : this.last;
        /** @type {Map<number, Chunk>} The one that was used longest ago comes first. */
        this.unpacked = new Map();
        this.unpackedSize = 0;
        /** @type {Map<number, Promise<Chunk>>} */
        this.unpacking = new Map();

        this.lanes.forEach((lane, number) => {
            Object.assign(lane, {number, label: labelOfLane(lane, index)});
        });
        for (const actor of index.actors) {
            const {name, label} = this.lanes[actor.lane];
            const comm = actor.tid ? actor.comm || name || "thread" : "idle";
            actor.label = actor.tid < 0 ? label : `${comm} ${actor.tid}`;
        }
        /* Forked processes share a program, but often name their main threads. */
        index.processes.forEach((process, number) => {
            const main = this.lanes.find((lane) =>
                lane.kind === "thread" && lane.process === number && lane.id === process.pid);
            process.label = `${main?.name || process.program} ${process.pid}`;
        });
        /** The causes but those of processes that were dumped only because another was. */
        this.failures = index.causes.filter(({kind, reported}) => reported || kind !== "peer");
        /** What each cause's event means, in the report's words. */
        this.stories = new Map(index.causes.map((cause) => [cause.event, this.storyOf(cause)]));
    }

    /** @param {Cause} cause */
    storyOf({lane, reported}) {
        const {label, fate} = this.index.processes[this.lanes[lane].process];
        return reported ? this.index.headline : `${label} ${fate}`;
    }

    /** @param {number} event */
    chunkOf(event) {
        return bisect(this.chunks.length, (i) => this.chunks[i].first <= event) - 1;
    }

    /**
     * The numbers of the chunks that reach into a time.
     * @param {number} from
     * @param {number} to
     */
    chunksBetween(from, to) {
        const first = bisect(this.chunks.length, (i) => this.chunks[i].end < from);
        const end = bisect(this.chunks.length, (i) => this.chunks[i].start <= to);
        return Array.from({length: Math.max(0, end - first)}, (_, i) => first + i);
    }

    /** @param {number[]} numbers */
    canHold(numbers) {
        return numbers.length < 3 ||
            numbers.reduce((sum, n) => sum + weightOf(this.chunks[n]), 0) <= MOST_IN_VIEW;
    }

    /**
     * The chunk, if it is unpacked.
     * @param {number} number
     */
    peek(number) {
        const chunk = this.unpacked.get(number);
        if (chunk) {
            this.unpacked.delete(number);
            this.unpacked.set(number, chunk);
        }
        return chunk;
    }

    /**
     * @param {number} number
     * @param {boolean} [inPassing] It is not to push out another, as a search would push out all.
     */
    async load(number, inPassing) {
        const ready = inPassing ? this.unpacked.get(number) : this.peek(number);
        if (ready) {
            return ready;
        }
        const summary = this.chunks[number];
        const work = this.unpacking.get(number) ||
            whileBusy(readBlock(summary.block).then((data) => new Chunk(this, summary, data)));
        this.unpacking.set(number, work);
        const chunk = await work;
        this.unpacking.delete(number);
        if (!inPassing || this.unpackedSize + weightOf(summary) <= MOST_UNPACKED) {
            this.keep(number, chunk);
        }
        return chunk;
    }

    /**
     * @param {number} number
     * @param {Chunk} chunk
     */
    keep(number, chunk) {
        this.unpackedSize += this.unpacked.has(number) ? 0 : weightOf(this.chunks[number]);
        this.unpacked.set(number, chunk);
        for (const oldest of this.unpacked.keys()) {
            if (this.unpackedSize <= MOST_UNPACKED || this.unpacked.size <= 8) {
                break;
            }
            this.unpacked.delete(oldest);
            this.unpackedSize -= weightOf(this.chunks[oldest]);
        }
    }

    /** @param {number} event */
    async event(event) {
        const chunk = await this.load(this.chunkOf(event));
        return chunk.at(event - chunk.first);
    }

    /**
     * The event, if its chunk is unpacked.
     * @param {number} event
     */
    peekEvent(event) {
        const chunk = this.peek(this.chunkOf(event));
        return chunk && chunk.at(event - chunk.first);
    }

    /**
     * Up to `limit` events that pass a test, going from one event towards another.
     * @param {number} from
     * @param {number} to Included, as is `from`.
     * @param {number} limit
     * @param {(event: TraceEvent) => boolean} test
     */
    async gather(from, to, limit, test) {
        const step = from <= to ? 1 : -1;
        const found = [];
        for (let number = from; number !== to + step && found.length < limit;) {
            const chunk = await this.load(this.chunkOf(number), true);
            for (; number !== to + step && found.length < limit &&
                   number - chunk.first in chunk.times; number += step) {
                const event = chunk.at(number - chunk.first);
                if (test(event)) {
                    found.push(event);
                }
            }
        }
        return found;
    }

    /** What the failing thread traced before the dump, else the last of all. Newest first. */
    async lastEvents() {
        const {cause, chunks} = this;
        const end = cause ? cause.event : this.count - 1;
        const hasLane = (/** @type {ChunkSummary} */ {lanes, first}) => first < end &&
            lanes.some((lane, i) => i % 4 === 0 && lane === cause?.lane);
        const own = [];
        const newest = chunks.filter(hasLane).reverse().slice(0, CHUNKS_FOR_LAST_EVENTS);
        for (const {first, count} of newest) {
            if (own.length < LAST_EVENTS) {
                own.push(...await this.gather(Math.min(end, first + count) - 1, first,
                    LAST_EVENTS - own.length, (event) => event.actor.lane === cause?.lane &&
                        event.class.own && event.class.kind !== "loss"));
            }
        }
        return own.length || end < 0 ? own : this.gather(end, 0, LAST_EVENTS, () => true);
    }

    /** @param {number} time */
    clockTime(time) {
        const ns = BigInt(this.index.origin) + BigInt(time);
        const size = ns < 0 ? -ns : ns;
        const fraction = String(size % 1000000000n).padStart(9, "0");
        const seconds = Number(size / 1000000000n);
        return this.index.wall && ns >= 0
            ? `${new Date(1000 * seconds).toISOString().slice(0, -4)}${fraction}Z`
            : `${ns < 0 ? "-" : ""}${seconds}.${fraction}`;
    }
}
