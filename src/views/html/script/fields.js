/* An event's fields: finding one, their text, and their bytes. */
/* exported Fields, shownValue, bytesOfHex, bytesOfText, bytesOfQuoted, contentsOf, textOfBytes */

/** @typedef {{class: FieldClass, value: Value}} Field */

const SECTION_MARKS = ["", "+ ", "| "];

/** @param {Value} value */
function shownValue(value) {
    return typeof value === "object" ? value.text || "" : String(value);
}

/*
 * Bytes are held as strings with a character for each, which compare as memcmp() does.
 */

/** @param {string} hex */
function bytesOfHex(hex) {
    return hex.replace(/../g, (byte) => String.fromCharCode(parseInt(byte, 16)));
}

/** @param {string} text */
function bytesOfText(text) {
    return text.replace(/[^\0-\x7f]{1,999}/gu, // eslint-disable-line no-control-regex
        (run) => String.fromCharCode(...new TextEncoder().encode(run)));
}

/** @param {string} shown A string as `print` shows it. */
function bytesOfQuoted(shown) {
    return bytesOfText(shown.slice(1, shown.lastIndexOf("\""))).replace(/\\(x..|.)/g, (_, code) =>
        (code[0] === "x" ? bytesOfHex(code.slice(1)) : "\n\t"["nt".indexOf(code)] || code));
}

/**
 * In hexadecimal, a reference's memory as its event saw it.
 * @param {LongValue} reference
 */
function contentsOf(reference) {
    return (reference.stale ? reference.head : reference.bytes) || "";
}

/**
 * With real line breaks. What would hide or reorder text is written out.
 * @param {string} hex
 */
function textOfBytes(hex) {
    const bytes = Uint8Array.from(bytesOfHex(hex), (byte) => byte.charCodeAt(0));
    return new TextDecoder().decode(bytes).replace(/[^\P{C}\n\t]|[\u2028\u2029]/gu, (character) => {
        const code = Number(character.codePointAt(0));
        const digits = code.toString(16).padStart(2, "0");
        return character === "\r" ? "\\r" : `\\${code < 256 ? "x" : "u"}${digits}`;
    });
}

class Fields {
    /**
     * @param {FieldClass[]} classes
     * @param {any[]} items From `start` on, the class and the value of each field.
     * @param {number} start
     */
    constructor(classes, items, start) {
        this.classes = classes;
        this.items = items;
        this.start = start;
    }

    get all() {
        /** @type {Field[]} */
        const all = [];
        for (let i = this.start; i < this.items.length; i += 2) {
            all.push({class: this.classes[this.items[i]], value: this.items[i + 1]});
        }
        return all;
    }

    /** Those that have bytes: references and blobs. */
    get memory() {
        return this.all.filter(({class: {type}}) => type === "reference" || type === "bytes")
            .map((field) => ({name: field.class.name, .../** @type {LongValue} */ (field.value)}));
    }

    /** As on a line of `print`. */
    get text() {
        let text = "";
        for (let i = this.start, last = 0; i < this.items.length; i += 2) {
            const {name, section} = this.classes[this.items[i]];
            const value = shownValue(this.items[i + 1]);
            if (value) {
                const mark = section === last ? "" : SECTION_MARKS[section];
                text += `${text && " "}${mark}${name}=${value}`;
                last = section;
            }
        }
        return text;
    }

    /**
     * As lap_event_field() does: by a name, or a path such as "peer.ports.0".
     * @param {string} path
     * @returns {Field | undefined}
     */
    find(path) {
        for (let i = this.start; i < this.items.length; i += 2) {
            const own = this.classes[this.items[i]];
            const value = this.items[i + 1];
            const name = own.name === null ? String(i / 2) : own.name;
            if (name === path) {
                return {class: own, value};
            }
            if (value.members && path.startsWith(`${name}.`)) {
                const rest = path.slice(name.length + 1);
                const member = new Fields(this.classes, value.members, 0).find(rest);
                if (member) {
                    return member;
                }
            }
        }
        return undefined;
    }

    /** @param {string} name */
    number(name) {
        return Number(this.find(name)?.value);
    }
}
