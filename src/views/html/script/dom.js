/*
 * Making elements, and waiting. Traced text reaches the page only as text nodes and canvas text,
 * and the page's policy makes the browser refuse any assignment of markup.
 */
/* exported byId, make, link, withAddressLinks, whileBusy, pause, onNextFrame */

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
 * Not a button, whose text would neither wrap nor be copied with the rest of its line.
 * @param {string} text
 * @param {() => void} action
 */
function link(text, action) {
    const element = make("a", "", text);
    element.tabIndex = 0;
    element.setAttribute("role", "button");
    element.addEventListener("click", action);
    element.addEventListener("keydown", ({key}) => key === "Enter" && action());
    return element;
}

/**
 * What follows a plus sign is an offset, and gets no link.
 * @param {string} text
 * @param {(address: string) => void} action
 */
function withAddressLinks(text, action) {
    return text.split(/(?<![\w+])(0x0*[1-9a-f][0-9a-f]{5,15})\b/)
        .map((part, i) => (i % 2 ? link(part, () => action(part.replace(/x0+/, "x"))) : part));
}

let unfinishedWork = 0;

/**
 * The page is marked busy until all such work is done.
 * @template T
 * @param {Promise<T>} work
 */
async function whileBusy(work) {
    unfinishedWork++;
    document.body.setAttribute("aria-busy", "true");
    try {
        return await work;
    } finally {
        document.body.setAttribute("aria-busy", String(--unfinishedWork > 0));
    }
}

/** @param {number} ms */
function pause(ms) {
    return whileBusy(new Promise((done) => setTimeout(done, ms)));
}

/**
 * Gives a function that has `draw` called once before the next frame, however often it is called.
 * @param {() => void} draw
 */
function onNextFrame(draw) {
    let isDue = false;
    return () => {
        if (!isDue) {
            isDue = true;
            whileBusy(new Promise(requestAnimationFrame).then(() => {
                isDue = false;
                draw();
            }));
        }
    };
}
