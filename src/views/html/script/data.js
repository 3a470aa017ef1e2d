/*
 * The data that the C files beside this folder write, and how to unpack it. It is a row of blocks:
 * the index, chunks of events, and pieces of memory. Events are numbered from 0, and times count
 * nanoseconds from the first. A number that names an item of the index is -1 for none.
 */
/* global byId, whileBusy */
/* exported readBlock, readIndex, readBars */

/**
 * @typedef {object} Index
 * @property {ChunkSummary[]} chunks
 * @property {Bar[]} bars Those that do not lie within one chunk.
 * @property {EventClass[]} classes
 * @property {FieldClass[]} fields
 * @property {Actor[]} actors
 * @property {Lane[]} lanes
 * @property {Process[]} processes
 * @property {Cause[]} causes
 * @property {Conversation[]} conversations
 * @property {Piece[]} memory
 * @property {string[]} stateNames
 * @property {string} origin The first event's time, in nanoseconds.
 * @property {boolean} wall Whether that is wall time.
 * @property {number} historyStart Only notes are older.
 * @property {string} headline
 * @property {string} report As on a terminal, with the codes for its colours and links.
 */

/**
 * @typedef {object} ChunkSummary
 * @property {number} block
 * @property {number} size Of its JSON.
 * @property {number} first
 * @property {number} count
 * @property {number} start
 * @property {number} end
 * @property {number[]} lanes Four items each: a lane, its number of events, first and last time.
 * @property {number[]} losses Two items each: lane and time.
 */

/**
 * @typedef {object} ChunkData
 * @property {any[][]} events Time since the last, actor, class; then each field's class and value.
 * @property {number[]} spans See readBars().
 * @property {number[]} states
 * @property {number[]} steps Two items each: an event that has a request's id, and its begin.
 */

/**
 * @typedef {object} EventClass
 * @property {string} name
 * @property {string | null} function Of a call.
 * @property {string} kind
 * @property {boolean} own Whether a dumped program traced it.
 * @property {boolean} allocates
 * @property {"in" | "out" | "open" | "close" | null} io
 */

/** @typedef {{name: string | null, type: string, section: number}} FieldClass */

/**
 * A number, the text that `print` shows, or an object if those do not say all.
 * @typedef {number | string | LongValue} Value
 */

/**
 * @typedef {object} LongValue
 * @property {string} [text] A struct or an array lacks it where no line shows it.
 * @property {string} [full] If `text` is shortened.
 * @property {any[]} [members] Two items each, as in an event.
 * @property {string} [integer]
 * @property {string[]} [labels]
 * @property {string} [address]
 * @property {number} [length]
 * @property {string} [state]
 * @property {string} [reason]
 * @property {string} [bytes] In hexadecimal, as is the head.
 * @property {string} [head]
 * @property {"string" | "text" | "binary"} [form] The last two are input or output.
 * @property {boolean} [stale] Only the head is what the event saw.
 * @property {string} [typed] The C value.
 */

/**
 * Who an event is of, and where it ran.
 * @typedef {object} Actor
 * @property {number} lane
 * @property {number} cpuLane
 * @property {string | null} comm
 * @property {number} pid
 * @property {number} tid
 * @property {number} cpu
 * @property {boolean} interrupt
 * @property {string} label Added by Trace.
 */

/**
 * @typedef {object} Lane
 * @property {"thread" | "requests" | "cpu" | "none" | "others"} kind
 * @property {number} process
 * @property {number} pid
 * @property {number} id Of the thread or the CPU.
 * @property {string} name
 * @property {number} firstRow Spans that began before the history did have negative rows.
 * @property {number} rows
 * @property {boolean} hasStates
 * @property {number} number Added by Trace, as is:
 * @property {string} label
 */

/**
 * A span, a thread's state, or a task's turn on a CPU.
 * @typedef {object} Bar
 * @property {boolean} isState
 * @property {number} lane
 * @property {number} row
 * @property {number} what A span's class, a thread's state, or a CPU's actor.
 * @property {number} begin The event, if the trace has it; as is:
 * @property {number} end
 * @property {number} last The event at which it stops, even if that is not its end.
 * @property {number} start
 * @property {number} stop
 */

/**
 * @typedef {object} Process
 * @property {string} program
 * @property {number} pid
 * @property {string | null} fate Why it was dumped, to follow its name.
 * @property {string} label Added by Trace.
 */

/** @typedef {{event: number, time: number, lane: number, kind: string, reported: boolean}} Cause */

/**
 * @typedef {object} Conversation
 * @property {number} process
 * @property {number} fd
 * @property {string} file
 * @property {number} first
 * @property {number} last
 * @property {number} received
 * @property {number} sent
 */

/**
 * A thread's stack, or without a lane, other memory that the dump has.
 * @typedef {{block: number, process: number, lane: number, address: string, length: number}} Piece
 */

const BLOCKS = [...byId("blocks").children];

/** @param {number} number */
function readBlock(number) {
    const packed = atob(String(BLOCKS[number].textContent));
    const bytes = new Uint8Array(packed.length);
    for (let i = 0; i < bytes.length; i++) {
        bytes[i] = packed.charCodeAt(i);
    }
    const inflater = new (/** @type {any} */ (window).DecompressionStream)("deflate");
    const stream = /** @type {ReadableStream} */ (new Response(bytes).body);
    return whileBusy(new Response(stream.pipeThrough(inflater)).json());
}

/**
 * Each bar is eight numbers: lane, row and what; whether an event ends it; the event at which it
 * stops, less the last bar's; how many events before that it began, or -1; the time at which it
 * stops, less the last bar's; and its duration.
 * @param {{spans: number[], states: number[]}} block
 * @param {Bar[]} bars Is added to.
 */
function readBars({spans, states}, bars = []) {
    for (const items of [spans, states]) {
        for (let i = 0, event = 0, stop = 0; i < items.length; i += 8) {
            event += items[i + 4];
            stop += items[i + 6];
            bars.push({
                isState: items === states,
                lane: items[i],
                row: items[i + 1],
                what: items[i + 2],
                begin: items[i + 5] < 0 ? -1 : event - items[i + 5],
                end: items[i + 3] ? event : -1,
                last: event,
                start: stop - items[i + 7],
                stop,
            });
        }
    }
    return bars;
}

/* An array of the index may be spread over its blocks. */
async function readIndex() {
    /** @type {Record<string, any>} */
    const index = {bars: []};
    for (const [number, element] of BLOCKS.entries()) {
        if (element.className === "index") {
            const {spans, states, ...rest} = await readBlock(number);
            readBars({spans, states}, index.bars);
            for (const [key, value] of Object.entries(rest)) {
                index[key] = key in index ? index[key].concat(value) : value;
            }
        }
    }
    return /** @type {Index} */ (index);
}
