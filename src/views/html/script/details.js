/* The chosen event in full, or a piece of the dump's memory. */
/* global byId, make, link, withAddressLinks, readBlock, memoryView, Relations */
/* exported Details */

class Details {
    /** @param {Page} page */
    constructor(page) {
        this.page = page;
        this.trace = page.trace;
        this.box = byId("details");
        /** Counts the requests, so that one that had to wait cannot replace a later one. */
        this.turn = 0;
    }

    /** @param {(Node | string)[]} children */
    show(children) {
        const {box} = this;
        box.replaceChildren(...children);
        box.scrollTop = 0;
        const byte = box.querySelector(".wanted")?.getBoundingClientRect();
        const {top, bottom} = box.getBoundingClientRect();
        if (byte && byte.bottom > bottom) {
            box.scrollTop = byte.top - (top + bottom) / 2;
        }
    }

    /** @param {string} text */
    code(text) {
        return make("div", "code", ...withAddressLinks(text, (at) => this.page.showAddress(at)));
    }

    /** @param {TraceEvent} event */
    heading({actor, title, time, class: {kind}}) {
        const {processes} = this.trace.index;
        const process = processes.length > 1 && processes[this.trace.lanes[actor.lane].process];
        const words = [
            actor.label + (process && process.pid !== actor.tid ? ` of ${process.label}` : ""),
            actor.cpu >= 0 && `on CPU ${actor.cpu}`,
            actor.interrupt && "in an interrupt",
            `${kind === "burst" ? "at or after" : "at"} ${this.trace.clockTime(time)}`,
        ];
        return make("div", "", make("h3", "", title), " ",
            make("span", "quiet", words.filter(Boolean).join(", ")));
    }

    /**
     * What the event's line has no room for: whole backtraces, arrays and C values.
     * @param {TraceEvent} event
     */
    longValues({fields}) {
        return fields.all.flatMap(({class: {name, type}, value}) => {
            const {text = "", full, typed} = /** @type {LongValue} */ (value);
            if (type === "backtrace" && text.includes(" < ")) {
                const frames = (full || text).replace(/^\[(.*?)](\[cut])?$/, "$1$2").split(" < ");
                return [this.code([`${name}:`, ...frames].join("\n  "))];
            }
            const more = full ? `${name}=${full}` : typed;
            return more ? [this.code(more)] : [];
        });
    }

    /**
     * @param {TraceEvent} event
     * @param {Bar} [clicked]
     */
    async showEvent(event, clicked) {
        const {page} = this;
        const turn = ++this.turn;
        const {paragraphs, marks} = await new Relations(page, event).find(clicked);
        const conversation = page.conversations.of(event);
        if (turn !== this.turn) {
            return;
        }
        if (conversation) {
            paragraphs.push(make("p", "", "Part of ",
                link(`the conversation on fd ${conversation.fd}`, () => page.showTab("io")), "."));
        }
        page.timeline.mark(marks);
        this.show([this.heading(event), this.code(event.text), ...paragraphs,
            ...event.fields.memory.map((memory) => memoryView(memory, page)),
            ...this.longValues(event)]);
    }

    /** @param {Piece} piece */
    async showPiece({block, lane, address, length}) {
        const turn = ++this.turn;
        const bytes = await readBlock(block);
        const name = lane < 0 ? "Memory at the dump" : `Stack of ${this.trace.lanes[lane].label}`;
        if (turn === this.turn) {
            this.show([memoryView({name, address, length, bytes}, this.page)]);
        }
    }
}
