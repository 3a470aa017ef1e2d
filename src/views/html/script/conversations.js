/* Input and output as a conversation: what came in on one descriptor, and what went out. */
/* global byId, make, link, whileBusy, contentsOf, textOfBytes, formatAge, formatCount, plural */
/* exported Conversations */

const MESSAGES_AT_ONCE = 30;
const CONVERSATIONS_AT_ONCE = 300;
const SHOWN_HEX_DIGITS = 96;
const SHOWN_TEXT_DIGITS = 8192;
const SHORT_LINE = 12;

/**
 * Lines of a few characters, as in Redis's protocol, are easier to read in a row.
 * @param {string} text
 */
function withLineBreaks(text) {
    const isChopped = text.length < SHORT_LINE * (text.split("\n").length - 1);
    return isChopped ? text.replace(/\n/g, "\\n") : text.replace(/\\r\n/g, "\n");
}

/**
 * @param {LongValue} data
 * @param {number} length How many bytes were moved.
 */
function messageBody(data, length) {
    const isText = data.form === "text";
    const hex = contentsOf(data).slice(0, isText ? SHOWN_TEXT_DIGITS : SHOWN_HEX_DIGITS);
    const text = isText ? withLineBreaks(textOfBytes(hex)) : hex.replace(/..(?!$)/g, "$& ");
    const why = data.reason || data.state;
    const rest = hex ? ` … ${formatCount(length - hex.length / 2)} more` : `not kept: ${why}`;
    return make("div", "code", text, hex.length / 2 < length ? make("i", "quiet", rest) : "");
}

class Conversations {
    /** @param {Page} page */
    constructor(page) {
        this.page = page;
        this.trace = page.trace;
        /** The one that was used last comes first. */
        this.all = [...page.trace.index.conversations].sort((a, b) => b.last - a.last);
        this.box = byId("messages");
        this.menu = /** @type {HTMLSelectElement} */ (byId("conversation"));
        /** @type {Conversation | undefined} */
        this.shown = undefined;
        /** @type {Map<number, HTMLElement>} By event. */
        this.elements = new Map();
        this.turn = 0;

        byId("tab-io").hidden = !this.all.length;
        this.menu.addEventListener("change", () => {
            page.choose(this.all[Number(this.menu.value)].last);
        });
    }

    /**
     * @param {Conversation} conversation
     * @param {TraceEvent} event
     */
    holds({first, last, fd, process}, event) {
        return event.number >= first && event.number <= last && event.class.io !== null &&
            event.fields.number("fd") === fd &&
            this.trace.lanes[event.actor.lane].process === process;
    }

    /** @param {TraceEvent} event */
    of(event) {
        return event.class.io ? this.all.find((own) => this.holds(own, event)) : undefined;
    }

    /** @param {Conversation} conversation */
    describe({process, fd, file, received, sent}) {
        const {processes} = this.trace.index;
        const owner = processes.length > 1 ? `${processes[process]?.label}, ` : "";
        return `${owner}fd ${fd} ${file}: ${formatCount(received)} in, ${formatCount(sent)} out`;
    }

    /** The menu has those around the one that is shown, so that all can be reached. */
    fillMenu() {
        const place = this.shown ? this.all.indexOf(this.shown) : 0;
        const start = Math.max(0, place - CONVERSATIONS_AT_ONCE / 2);
        this.menu.replaceChildren(...this.all.slice(start, start + CONVERSATIONS_AT_ONCE)
            .map((own, i) => new Option(this.describe(own), String(start + i))));
        this.menu.value = String(place);
    }

    /** @param {TraceEvent} event */
    makeMessage(event) {
        const {fields, class: {io, name}} = event;
        const [result, errno] = [fields.number("result"), fields.number("errno")];
        const data = fields.memory.find((memory) => memory.name === "data");
        const isData = (io === "in" || io === "out") && result > 0;
        const outcome = (errno > 0 && `failed with errno ${errno}`) ||
            (isData && plural(result, "byte")) || (io === "in" && result === 0 && "end of input");
        const words = [formatAge(this.trace.end - event.time), event.actor.label, name, outcome];
        const element = make("div", `message ${isData ? io : "aside"}`,
            make("div", "quiet", words.filter(Boolean).join("  ")),
            isData && data ? messageBody(data, result) : "");
        element.addEventListener("click", () => this.page.choose(event.number));
        this.elements.set(event.number, element);
        return element;
    }

    /**
     * Some messages from an event on, in the order of time, with a link to those beyond.
     * @param {Conversation} conversation
     * @param {number} from
     * @param {number} step -1 for earlier ones, 1 for later ones.
     * @returns {Promise<() => HTMLElement[]>}
     */
    async fetch(conversation, from, step) {
        const to = step < 0 ? conversation.first : conversation.last;
        const events = (to - from) * step < 0 ? [] : await this.trace.gather(from, to,
            MESSAGES_AT_ONCE, (event) => this.holds(conversation, event));
        const reached = events[events.length - 1]?.number ?? to;
        const more = make("p", "aside", link(step < 0 ? "Earlier" : "Later", async () => {
            const build = await whileBusy(this.fetch(conversation, reached + step, step));
            if (more.isConnected) {
                more.replaceWith(...build());
            }
        }));
        return () => {
            const elements = events.map((event) => this.makeMessage(event));
            elements.push(...(reached === to ? [] : [more]));
            return step < 0 ? elements.reverse() : elements;
        };
    }

    /**
     * Shows the event's conversation; if it has none, the one shown, or the last that got input.
     * @param {TraceEvent} [event]
     */
    async show(event) {
        const own = event && this.of(event);
        const conversation = own || this.shown ||
            this.all.find(({received, sent}) => received && sent) || this.all[0];
        const centre = event && own ? event.number : conversation.last;
        const turn = ++this.turn;
        if (conversation !== this.shown || (own && !this.elements.has(centre))) {
            const parts = await Promise.all(
                [this.fetch(conversation, centre, -1), this.fetch(conversation, centre + 1, 1)]);
            if (turn !== this.turn) {
                return;
            }
            this.shown = conversation;
            this.elements.clear();
            this.box.replaceChildren(...parts.flatMap((build) => build()));
            this.fillMenu();
        }
        this.elements.forEach(({classList}, n) => classList.toggle("chosen", n === event?.number));
        this.elements.get(centre)?.scrollIntoView({block: "nearest"});
    }
}
