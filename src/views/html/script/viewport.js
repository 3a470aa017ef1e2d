/* The stretch of time that the timeline shows, and where a time lies on it. */
/* global clamp */
/* exported Viewport */

const SHORTEST_VIEW_NS = 20;

class Viewport {
    /**
     * @param {Trace} trace
     * @param {() => void} onChange
     */
    constructor(trace, onChange) {
        this.trace = trace;
        this.onChange = onChange;
        this.from = 0;
        this.to = 1;
        /** In pixels. The lanes' labels stand to the left. */
        this.left = 0;
        this.width = 1;
        /** The time that keys and buttons zoom towards, while it is in view. */
        this.anchor = trace.end;
    }

    /** @param {number} time */
    xOf(time) {
        return this.left + (time - this.from) * this.width / (this.to - this.from);
    }

    /** @param {number} x */
    timeAt(x) {
        return this.from + (x - this.left) * (this.to - this.from) / this.width;
    }

    /** @param {number} time */
    has(time) {
        return time >= this.from && time <= this.to;
    }

    /**
     * @param {number} from
     * @param {number} to
     */
    show(from, to) {
        const margin = Math.max(this.trace.last, SHORTEST_VIEW_NS) / 20;
        const length = clamp(to - from, SHORTEST_VIEW_NS, 22 * margin);
        this.from = clamp(from, -margin, this.trace.last + margin - length);
        this.to = this.from + length;
        this.onChange();
    }

    /**
     * @param {number} from
     * @param {number} to
     */
    frame(from, to) {
        const margin = Math.max(to - from, SHORTEST_VIEW_NS) / 40;
        this.show(from - margin, to + margin);
    }

    /**
     * @param {number} factor
     * @param {number} [still] The time that stays where it is.
     */
    zoom(factor, still) {
        const centre = still ?? [this.anchor, this.trace.end].find((time) => this.has(time)) ??
            (this.from + this.to) / 2;
        const bounded = Math.max(factor, SHORTEST_VIEW_NS / (this.to - this.from));
        this.show(centre - (centre - this.from) * bounded, centre + (this.to - centre) * bounded);
    }

    /** @param {number} pixels */
    pan(pixels) {
        const ns = pixels * (this.to - this.from) / this.width;
        this.show(this.from + ns, this.to + ns);
    }

    /** @param {number} time */
    reveal(time) {
        if (!this.has(time)) {
            this.pan(this.xOf(time) - this.left - this.width / 2);
        }
    }
}
