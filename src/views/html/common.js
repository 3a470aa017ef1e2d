/*
 * What the page's parts share. Traced text reaches the page only as text nodes and canvas text, and
 * the page's policy makes the browser refuse any assignment of markup.
 */
/* exported byId, make, link, lowerBound, formatDuration, formatCount, plural */

/** @param {string} id */
function byId(id) {
    return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function make(tag, className, ...children) {
    const element = document.createElement(tag);
    element.className = className;
    element.append(...children);
    return element;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
function link(text, action) {
    const button = make("button", "link", text);
    button.addEventListener("click", action);
    return button;
}

/**
 * The first place from `low` on whose value is at least `value`.
 * @param {ArrayLike<number>} sorted
 * @param {number} value
 */
function lowerBound(sorted, value, low = 0) {
    let high = sorted.length;
    while (low < high) {
        const middle = (low + high) >>> 1;
        if (sorted[middle] < value) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/**
 * @param {number} ns
 * @param {number} [resolution] The smallest difference that has to show, in nanoseconds.
 */
function formatDuration(ns, resolution) {
    const power = Math.max(0, Math.min(3, Math.floor(Math.log10(Math.abs(ns)) / 3)));
    const step = resolution || Math.max(1, Math.abs(ns) / 100);
    const digits = Math.max(0, 3 * power - Math.floor(Math.log10(step) + 1e-9));
    const value = (ns / 1000 ** power).toFixed(Math.min(digits, 3 * power));
    return `${value} ${["ns", "µs", "ms", "s"][power]}`;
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
