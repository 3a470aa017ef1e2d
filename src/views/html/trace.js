/* The events that data.c wrote, in the forms that make drawing and searching them quick. */
/* exported Trace */

/**
 * @typedef {object} Data
 * @property {(number | string)[]} events Four items each: time since the last, lane, class, text.
 * @property {[string, string, boolean][]} classes Name, kind, and whether the program traced it.
 * @property {{tid: number, name: string}[]} lanes The tid is negative if it is not one thread's.
 * @property {number[]} states Three items each: the event that sets it, lane (-1: all), state.
 * @property {string[]} stateNames
 * @property {number[]} spans Six items each: lane; the begin and the end event (-1: none); start
 *     and stop time (-1: still open); and 1 for a request, which may overlap and change threads.
 * @property {number[]} steps Two items each: an event that has a request's id, and its begin.
 * @property {Memory[]} memory In the order of their events.
 * @property {number[]} notes Two items each: event, and its place in `texts`.
 * @property {string[]} texts Whole backtraces and structs.
 * @property {string} headline
 * @property {string} start The first event's time, in nanoseconds.
 * @property {boolean} wall Whether that is wall time.
 * @property {number} cause The event that says why the dump was made, or -1.
 * @property {string} report As on a terminal, with the codes for its colours.
 */

/**
 * @typedef {object} Memory
 * @property {number} event -1 for a thread's stack.
 * @property {string} name
 * @property {string} [address]
 * @property {number} length
 * @property {string} [state]
 * @property {string} [reason]
 * @property {string} bytes In hexadecimal, as is the head.
 * @property {string} [head]
 * @property {number} [lane] Of a stack.
 */

/**
 * Intervals that do not overlap, in order, each with the event or state that it stands for.
 * @typedef {{starts: number[], ends: number[], values: number[]}} Intervals
 */

/**
 * @typedef {object} Lane
 * @property {number} tid
 * @property {string} label
 * @property {number[]} events
 * @property {number[]} times Of those events.
 * @property {Intervals[]} spans A row for each depth.
 * @property {Intervals} states
 * @property {number[]} losses Their times.
 */

/** @typedef {{start: number, end: number, event: number}} Span */

const MAX_SPAN_ROWS = 12;
const LAST_EVENTS = 40;

/** @returns {Intervals} */
function noIntervals() {
    return {starts: [], ends: [], values: []};
}

/**
 * @param {Intervals} intervals
 * @param {number} start
 * @param {number} end
 * @param {number} value
 */
function addInterval(intervals, start, end, value) {
    intervals.starts.push(start);
    intervals.ends.push(end);
    intervals.values.push(value);
}

/**
 * @template T
 * @param {Map<number, T[]>} lists
 * @param {number} key
 * @param {T} item
 */
function addToList(lists, key, item) {
    const list = lists.get(key);
    if (list) {
        list.push(item);
    } else {
        lists.set(key, [item]);
    }
}

class Trace {
    /** @param {Data} data */
    constructor(data) {
        this.data = data;
        this.count = data.events.length / 4;
        this.times = new Float64Array(this.count);
        /** @type {Lane[]} */
        this.lanes = data.lanes.map(({tid, name}) => ({
            tid,
            label: tid < 0 ? name : `${name} ${tid}`,
            events: [],
            times: [],
            spans: [],
            states: noIntervals(),
            losses: [],
        }));
        /** For a span's begin its end, and the reverse; -1 if the trace does not have it. */
        this.partners = new Int32Array(this.count).fill(-1);
        /** @type {Map<number, Memory[]>} */
        this.memory = new Map();
        /** @type {Map<number, string[]>} */
        this.notes = new Map();

        this.placeEvents();
        /** What times are shown relative to. Kernel events may go on a little after it. */
        this.end = this.times[data.cause < 0 ? this.count - 1 : data.cause] || 0;
        this.last = this.times[this.count - 1] || 0;
        this.placeSpans();
        this.placeStates();
        data.memory.forEach((memory) => addToList(this.memory, memory.event, memory));
        for (let i = 0; i < data.notes.length; i += 2) {
            addToList(this.notes, data.notes[i], data.texts[data.notes[i + 1]]);
        }
    }

    /** @param {number} event */
    laneOf(event) {
        return /** @type {number} */ (this.data.events[4 * event + 1]);
    }

    /** @param {number} event */
    classOf(event) {
        return /** @type {number} */ (this.data.events[4 * event + 2]);
    }

    /** @param {number} event */
    textOf(event) {
        return /** @type {string} */ (this.data.events[4 * event + 3]);
    }

    /** @param {number} event */
    nameOf(event) {
        return this.data.classes[this.classOf(event)][0];
    }

    /** @param {number} event */
    kindOf(event) {
        return this.data.classes[this.classOf(event)][1];
    }

    /* What the failing thread traced before the dump; without one, the last events of all. */
    lastEvents() {
        const {cause, classes} = this.data;
        const own = (cause < 0 ? [] : this.lanes[this.laneOf(cause)].events).filter((event) =>
            event < cause && classes[this.classOf(event)][2] && this.kindOf(event) !== "loss");
        const end = cause < 0 ? this.count : cause + 1;
        const any = Array.from({length: Math.min(end, LAST_EVENTS)}, (_, i) => end - 1 - i);
        return own.length ? own.slice(-LAST_EVENTS) : any.reverse();
    }

    placeEvents() {
        for (let event = 0, time = 0; event < this.count; event++) {
            const lane = this.lanes[this.laneOf(event)];
            time += /** @type {number} */ (this.data.events[4 * event]);
            this.times[event] = time;
            lane.events.push(event);
            lane.times.push(time);
            if (this.kindOf(event) === "loss") {
                lane.losses.push(time);
            }
        }
    }

    /* Of spans that start together, the one that lasts longer holds the other. */
    placeSpans() {
        /** @type {Span[][]} */
        const lists = this.lanes.map(() => []);
        for (let i = 0; i < this.data.spans.length; i += 6) {
            const [lane, begin, end, start, stop] = this.data.spans.slice(i, i + 5);
            if (begin >= 0 && end >= 0) {
                this.partners[begin] = end;
                this.partners[end] = begin;
            }
            const event = begin < 0 ? end : begin;
            lists[lane].push({start, end: stop < 0 ? this.last : stop, event});
        }
        lists.forEach((spans, lane) => this.stackSpans(
            this.lanes[lane], spans.reverse().sort((a, b) => a.start - b.start || b.end - a.end)));
    }

    /**
     * @param {Lane} lane
     * @param {Span[]} spans In the order of their starts.
     */
    stackSpans(lane, spans) {
        for (const {start, end, event} of spans) {
            let row = lane.spans.find(({ends}) => ends[ends.length - 1] <= start);
            if (!row && lane.spans.length < MAX_SPAN_ROWS) {
                row = noIntervals();
                lane.spans.push(row);
            }
            if (row) {
                addInterval(row, start, end, event);
            }
        }
    }

    placeStates() {
        const {states} = this.data;
        for (let i = 0; i < states.length; i += 3) {
            const time = this.times[states[i]];
            const lanes = states[i + 1] < 0
                ? this.lanes.filter((lane) => lane.states.ends.length)
                : [this.lanes[states[i + 1]]];
            for (const {states: intervals} of lanes) {
                if (intervals.ends.length) {
                    intervals.ends[intervals.ends.length - 1] = time;
                }
                addInterval(intervals, time, this.last, states[i + 2]);
            }
        }
    }

    /**
     * Narrows events to those that have a word in their name, thread or fields. An address also
     * finds the references that cover it.
     * @param {string} word
     * @returns {(event: number) => boolean}
     */
    matcher(word) {
        const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
        const classes = this.data.classes.map(([name]) => pattern.test(name));
        const lanes = this.lanes.map(({label}) => pattern.test(label));
        const covering = new Set();
        if (/^0x[0-9a-f]+$/i.test(word)) {
            const wanted = BigInt(word);
            for (const {event, address, length} of this.data.memory) {
                const offset = address ? Number(wanted - BigInt(address)) : -1;
                if (offset >= 0 && offset < length) {
                    covering.add(event);
                }
            }
        }
        return (event) => classes[this.classOf(event)] || lanes[this.laneOf(event)] ||
            pattern.test(this.textOf(event)) || (covering.size > 0 && covering.has(event));
    }

    /**
     * The events that match every word, and no word that starts with a minus sign.
     * @param {string} query
     */
    search(query) {
        let found = new Uint32Array(this.count);
        for (let event = 0; event < this.count; event++) {
            found[event] = event;
        }
        for (const word of query.match(/-?"[^"]+"|\S+/g) || []) {
            const excluded = word.length > 1 && word[0] === "-";
            const matches = this.matcher(word.slice(Number(excluded)).replace(/^"(.+)"$/, "$1"));
            let kept = 0;
            for (let i = 0; i < found.length; i++) {
                if (matches(found[i]) !== excluded) {
                    found[kept++] = found[i];
                }
            }
            found = found.subarray(0, kept);
        }
        return found;
    }

    /** @param {number} event */
    wallTime(event) {
        const ns = BigInt(this.data.start) + BigInt(this.times[event]);
        const billion = BigInt(1e9);
        if (!this.data.wall || ns < 0) {
            return `${ns} ns`;
        }
        const seconds = new Date(1000 * Number(ns / billion)).toISOString().slice(0, -4);
        return `${seconds}${String(ns % billion).padStart(9, "0")}Z`;
    }
}
