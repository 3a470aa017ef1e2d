/* Conditions on fields. They mean what they do in `print -w`: see views/print/filter.c. */
/* global shownValue, bytesOfHex, bytesOfText, bytesOfQuoted, contentsOf */
/* exported Condition, OPERATORS */

const [LESS, EQUAL, GREATER, UNLIKE] = [1, 2, 4, 8];

/** @type {Record<string, number>} The orders, of field against value, that pass. */
const OPERATORS = {
    "==": EQUAL,
    "!=": ~EQUAL,
    "<=": LESS | EQUAL,
    ">=": GREATER | EQUAL,
    "!~": ~EQUAL,
    "=": EQUAL,
    "<": LESS,
    ">": GREATER,
    "~": EQUAL,
};

/**
 * @template {number | bigint | string} T
 * @param {T} a
 * @param {T} b
 */
function orderOf(a, b) {
    return (a < b && LESS) || (a > b && GREATER) || (a >= b ? EQUAL : UNLIKE);
}

/**
 * Only the latest star ever needs another try, which a regular expression would not know.
 * @param {string} glob
 * @param {string} text
 */
function matchesGlob(glob, text) {
    let at = 0;
    for (let i = 0, retry = -1, afterStar = 0; i < text.length;) {
        if (glob[at] === "*") {
            afterStar = ++at;
            retry = i;
        } else if (glob[at] === "?" || glob[at] === text[i]) {
            at++;
            i++;
        } else if (retry >= 0) {
            at = afterStar;
            i = ++retry;
        } else {
            return false;
        }
    }
    return /^\**$/.test(glob.slice(at));
}

class Condition {
    /**
     * @param {string} path
     * @param {string} operator
     * @param {string} typed The value, perhaps in quotes.
     */
    constructor(path, operator, typed) {
        const text = typed.replace(/^"(.*)"$/, "$1");
        const [, sign, digits] = /^(-?)(\d+|0x[\da-f]+)$/i.exec(text) || [];
        const spelled = text.replace(/^([+-]?)inf(inity)?$/i, "$1Infinity");
        this.path = path;
        this.typed = typed;
        this.accepted = OPERATORS[operator];
        this.isGlob = operator.includes("~");
        this.bytes = bytesOfText(text);
        this.integer = digits ? BigInt(digits) * (sign ? -1n : 1n) : null;
        this.number = digits ? Number(this.integer) : Number(spelled || NaN);
    }

    /** @param {string} bytes */
    compareText(bytes) {
        if (this.isGlob) {
            return matchesGlob(this.bytes, bytes) ? EQUAL : UNLIKE;
        }
        return orderOf(bytes, this.bytes);
    }

    /**
     * @param {Value} value
     * @param {boolean} isBool
     */
    compareInteger(value, isBool) {
        const {integer: digits, labels = []} = /** @type {LongValue} */ (value);
        const plain = isBool ? Number(value === "true") : value;
        const integer = typeof plain === "number" ? plain : BigInt(digits || String(plain));
        if (this.integer !== null) {
            return orderOf(/** @type {number | bigint} */ (integer), this.integer);
        }
        if (labels.some((label) => this.compareText(bytesOfText(label)) === EQUAL)) {
            return EQUAL;
        }
        if (isBool) {
            return this.bytes.toLowerCase() === value ? EQUAL : UNLIKE;
        }
        return orderOf(Number(integer), this.number);
    }

    /**
     * A number means its address; other text its state, or else its memory.
     * @param {LongValue} reference
     */
    compareReference(reference) {
        const {address = "0", state, form} = reference;
        if (this.integer !== null && !this.isGlob) {
            return orderOf(BigInt(address), this.integer);
        }
        if (this.bytes === state) {
            return EQUAL;
        }
        const hex = contentsOf(reference);
        const asText = form ? this.compareText(bytesOfHex(hex)) : UNLIKE;
        return asText === EQUAL || (form && form !== "binary") ? asText : this.compareText(hex);
    }

    /**
     * @param {string} type
     * @param {Value} value
     */
    compare(type, value) {
        switch (type) {
        case "bool":
        case "integer":
            return this.compareInteger(value, type === "bool");
        case "float":
            return orderOf(Math.fround(Number(value)), Math.fround(this.number));
        case "double":
            return orderOf(Number(value), this.number);
        case "string":
            return this.compareText(bytesOfQuoted(String(value)));
        case "bytes":
            return this.compareText(/** @type {LongValue} */ (value).bytes || "");
        case "reference":
            return this.compareReference(/** @type {LongValue} */ (value));
        default:
            return UNLIKE;
        }
    }

    /**
     * Beyond what `print` does, a value equals the text that is shown for it, such as `busy(1)`.
     * @param {TraceEvent} event
     */
    isMetBy({fields, actor}) {
        const field = fields.find(this.path);
        let order = 0;
        if (field) {
            const isShown = this.integer === null && shownValue(field.value) === this.typed;
            order = isShown ? EQUAL : this.compare(field.class.type, field.value);
        } else if (this.path === "comm" && actor.comm !== null) {
            order = this.compareText(bytesOfText(actor.comm));
        } else if (this.path === "cpu" && actor.cpu >= 0) {
            order = this.compareInteger(actor.cpu, false);
        }
        return (order & this.accepted) !== 0;
    }
}
