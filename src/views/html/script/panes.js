/* The dividers between panes, which a drag or the arrow keys move. */
/* global byId, clamp */
/* exported listenToDividers */

const SMALLEST_PANE = 40;
const DIVIDER_STEP = 24;

/**
 * @param {HTMLElement} divider
 * @param {HTMLElement} pane Whose size it sets.
 * @param {"width" | "height"} size
 * @param {number} sign -1 if the pane follows the divider.
 */
function listenToDivider(divider, pane, size, sign) {
    const axis = size === "width" ? "clientX" : "clientY";
    const resize = (/** @type {number} */ pixels) => {
        const most = byId("panes").getBoundingClientRect()[size] - 4 * SMALLEST_PANE;
        pane.style.setProperty("--size", `${clamp(pixels, SMALLEST_PANE, most)}px`);
    };
    let origin = 0;
    divider.addEventListener("pointerdown", (pointer) => {
        pointer.preventDefault();
        divider.setPointerCapture(pointer.pointerId);
        origin = pointer[axis] - sign * pane.getBoundingClientRect()[size];
    });
    divider.addEventListener("pointermove", (pointer) => {
        if (divider.hasPointerCapture(pointer.pointerId)) {
            resize(sign * (pointer[axis] - origin));
        }
    });
    divider.addEventListener("keydown", (key) => {
        const place = ["ArrowLeft", "ArrowUp", "ArrowRight", "ArrowDown"].indexOf(key.key);
        if (place >= 0) {
            key.preventDefault();
            resize(pane.getBoundingClientRect()[size] + sign * DIVIDER_STEP * (place < 2 ? -1 : 1));
        }
    });
    divider.addEventListener("dblclick", () => pane.style.removeProperty("--size"));
}

function listenToDividers() {
    listenToDivider(byId("beside-report"), byId("report"), "width", 1);
    listenToDivider(byId("under-timeline"), byId("lanes"), "height", 1);
    listenToDivider(byId("over-details"), byId("details"), "height", -1);
}
