/* Keeps what the page shows in the URL's fragment, to be shared, reloaded and undone. */
/* global pause, whileBusy */
/* exported PageLocation */

/* Browsers ignore a page that changes its URL more often. */
const URL_INTERVAL_MS = 100;

/**
 * @typedef {object} State
 * @property {string} q The search.
 * @property {string} e The chosen event.
 * @property {string} v The first and the last time in view.
 * @property {string} m The two times that are measured between.
 * @property {string} p The piece of memory in the details.
 * @property {string} t The tab.
 */

/**
 * Back undoes each jump, and a whole run of typing or of steps. It takes no notice of a view.
 * @typedef {"jump" | "typing" | "step" | "view"} Action
 */

class PageLocation {
    /** @param {Page} page */
    constructor(page) {
        this.page = page;
        /** @type {Action} */
        this.lastAction = "jump";
        /** @type {"pushState" | "replaceState" | null} */
        this.due = null;
        this.restorations = 0;
        window.addEventListener("popstate", () => whileBusy(this.restore()));
    }

    async restore() {
        this.due = null;
        this.lastAction = "jump";
        this.restorations++;
        await this.page.restore(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
        this.restorations--;
    }

    /** @param {Action} action What has changed the page. */
    note(action) {
        if (this.restorations) {
            return;
        }
        if (!this.due) {
            pause(URL_INTERVAL_MS).then(() => this.write());
        }
        const isNew = action === "jump" || (action !== "view" && action !== this.lastAction);
        this.due = isNew ? "pushState" : this.due || "replaceState";
        this.lastAction = action === "view" ? this.lastAction : action;
    }

    write() {
        const fragment = Object.entries(this.page.state).filter(([, value]) => value)
            .map(([key, value]) => `${key}=${encodeURIComponent(value).replace(/%2C/g, ",")}`);
        if (this.due && location.hash.slice(1) !== fragment.join("&")) {
            history[this.due](null, "", `#${fragment.join("&")}`);
        }
        this.due = null;
    }
}
