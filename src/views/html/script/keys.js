/* The keys, and the buttons that do the same. */
/* global byId, whileBusy */
/* exported listenToKeys */

/** @typedef {Record<string, (key: KeyboardEvent) => unknown>} Keys */

/**
 * @param {Page} page
 * @returns {Keys}
 */
function searchKeys(page) {
    const step = async (/** @type {number} */ rows, /** @type {boolean} */ wrap) => {
        await page.find(page.input.value, "typing");
        page.list.step(rows, {wrap});
    };
    return {
        Enter: ({shiftKey}) => step(shiftKey ? -1 : 1, true),
        ArrowUp: () => step(-1, false),
        ArrowDown: () => step(1, false),
        Escape: () => byId("list").focus(),
    };
}

/**
 * @param {Page} page
 * @returns {Keys}
 */
function rowKeys({list}) {
    const step = (/** @type {() => number} */ rows) =>
        (/** @type {KeyboardEvent} */ key) => list.step(rows(), {extend: key.shiftKey});
    return {
        ArrowUp: step(() => -1),
        ArrowDown: step(() => 1),
        PageUp: step(() => -list.rowsInView),
        PageDown: step(() => list.rowsInView),
        Home: step(() => -Infinity),
        End: step(() => Infinity),
    };
}

/**
 * @param {Page} page
 * @returns {Keys}
 */
function timelineKeys({timeline, timeline: {view}, trace}) {
    return {
        "+": () => view.zoom(0.5),
        "=": () => view.zoom(0.5),
        "w": () => view.zoom(0.5),
        "-": () => view.zoom(2),
        "s": () => view.zoom(2),
        "a": () => view.pan(-view.width / 5),
        "d": () => view.pan(view.width / 5),
        "0": () => view.frame(0, trace.last),
        "f": () => timeline.fit(),
        "End": () => timeline.showEnd(),
        "Escape": () => timeline.setMeasure([]),
    };
}

/** @param {Page} page */
function listenToKeys(page) {
    const inSearch = searchKeys(page);
    const rows = rowKeys(page);
    const timeline = timelineKeys(page);
    /** @type {Keys} */
    const anywhere = {...timeline, "/": () => page.focusSearch()};
    /** @type {Keys} Text keeps the keys that scroll it. */
    const inText = {...anywhere};
    delete inText.End;
    /** @type {Keys} */
    const elsewhere = {...rows, ...anywhere, ArrowLeft: timeline.a, ArrowRight: timeline.d};
    /** @type {[string, Keys][]} */
    const keysByFocus = [
        ["#search", inSearch],
        ["select", {}],
        ["#report, #details, #messages, .divider", inText],
        ["#list", {...elsewhere, End: rows.End}],
        ["html", elsewhere],
    ];

    document.addEventListener("keydown", (key) => {
        const target = /** @type {Element} */ (key.target);
        const action = keysByFocus.find(([selector]) => target.closest(selector))?.[1][key.key];
        if (action && !key.ctrlKey && !key.metaKey && !key.altKey && !key.isComposing) {
            key.preventDefault();
            whileBusy(Promise.resolve(action(key)));
        }
    });
    for (const button of document.querySelectorAll("button[data-key]")) {
        const name = String(button.getAttribute("data-key"));
        button.addEventListener("click", () => {
            whileBusy(Promise.resolve(timeline[name](new KeyboardEvent("keydown"))));
        });
    }
}
