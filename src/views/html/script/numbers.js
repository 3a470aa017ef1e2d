/* Searching sorted numbers, and writing numbers for people. */
/* exported bisect, lowerBound, clamp, formatDuration, formatAge, formatCount, plural */

/**
 * The first place from `low` on that is not before what is wanted; `high` if there is none.
 * @param {number} high
 * @param {(place: number) => boolean} isBefore
 */
function bisect(high, isBefore, low = 0) {
    while (low < high) {
        const middle = (low + high) >>> 1;
        if (isBefore(middle)) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/**
 * The first place from `low` on whose value is at least `value`.
 * @param {ArrayLike<number>} sorted
 * @param {number} value
 */
function lowerBound(sorted, value, low = 0) {
    return bisect(sorted.length, (i) => sorted[i] < value, low);
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
    return Math.max(least, Math.min(value, most));
}

/**
 * @param {number} ns
 * @param {number} [resolution] The smallest difference that has to show, in nanoseconds.
 */
function formatDuration(ns, resolution) {
    const power = clamp(Math.floor(Math.log10(Math.abs(ns)) / 3), 0, 3);
    const step = resolution || Math.max(1, Math.abs(ns) / 100);
    const digits = Math.max(0, 3 * power - Math.floor(Math.log10(step) + 1e-9));
    const value = (ns / 1000 ** power).toFixed(Math.min(digits, 3 * power));
    return `${value} ${["ns", "µs", "ms", "s"][power]}`;
}

/**
 * Seconds before the dump, to the nanosecond and in groups of three.
 * @param {number} ns
 */
function formatAge(ns) {
    const size = Math.abs(ns);
    const fraction = String(size % 1e9).padStart(9, "0").replace(/(...)(?=.)/g, "$1 ");
    return `${ns < 0 ? "+" : "-"}${Math.floor(size / 1e9)}.${fraction}`;
}

/** @param {number} count */
function formatCount(count) {
    return count.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string} noun
 */
function plural(count, noun) {
    return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}
