/* Times in the forms that the page and the report show them. */
/* exported readDuration, readMoment */

/** @type {Record<string, number>} */
const UNITS = {ns: 1, us: 1e3, µs: 1e3, ms: 1e6, s: 1e9, min: 6e10, h: 3.6e12};
const DAY = 86400000000000n;

/**
 * Its nanoseconds, and the worth of its last digit.
 * @param {string} text Such as "1.5 ms".
 */
function readDuration(text) {
    const [, whole, fraction = "", unit = ""] = /^(\d+)(?:\.(\d+))? ?(\D+)$/.exec(text) || [];
    const digit = UNITS[unit] / 10 ** fraction.length;
    return digit ? {ns: Number(whole + fraction) * digit, digit} : null;
}

/**
 * The nanoseconds that are shown as starting with these digits.
 * @param {bigint} seconds
 * @param {string} fraction
 */
function nanosecondsOf(seconds, fraction = "") {
    return ["0", "9"].map((digit) => seconds * 1000000000n + BigInt(fraction.padEnd(9, digit)));
}

/**
 * @param {string} text
 * @param {bigint} origin
 */
function readWallTime(text, origin) {
    const [, date, time, fraction] =
        /^(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?Z?$/i.exec(text) || [];
    const ms = Date.parse(`${date || "1970-01-01"}T${time}Z`);
    if (Number.isNaN(ms)) {
        return null;
    }
    const range = nanosecondsOf(BigInt(ms / 1000), fraction);
    /* Without a date, it is on the day that brings it nearest to the first event. */
    const days = date ? 0n : (origin - range[0] + DAY / 2n) / DAY;
    return range.map((ns) => Number(ns + days * DAY - origin));
}

/**
 * The first and the last time that the text may stand for, or null if it is not a time.
 * @param {string} text
 * @param {Trace} trace
 */
function readMoment(text, {index, end}) {
    const origin = BigInt(index.origin);
    const [, sign = "", rest = ""] = /^([+-]?)(.*)$/.exec(text) || [];
    const [, seconds, fraction] = /^(\d+)\.(\d{1,9})$/.exec(rest.replace(/ /g, "")) || [];
    const duration = readDuration(rest);
    const fromEnd = (/** @type {number[]} */ range) =>
        range.map((ns) => end + (sign === "-" ? -ns : ns)).sort((a, b) => a - b);

    if (sign && duration) {
        return fromEnd([duration.ns - duration.digit / 2, duration.ns + duration.digit / 2]);
    }
    if (sign && seconds) {
        return fromEnd(nanosecondsOf(BigInt(seconds), fraction).map(Number));
    }
    if (seconds && !index.wall) {
        return nanosecondsOf(BigInt(seconds), fraction).map((ns) => Number(ns - origin));
    }
    return index.wall ? readWallTime(text, origin) : null;
}
