/** A document's text. The server counts code points and JavaScript counts UTF-16 units, and only this file converts. */

const NEARBY = 3000;
const MOST_MATCHES = 2000;
const RIGHT_TO_LEFT = /^[^\p{L}]*[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/u;

export class Text {
  constructor(string) {
    this.string = string;
    /** The index of each character that takes two units. */
    this.pairs = Array.from(string.matchAll(/[\u{10000}-\u{10ffff}]/gu), (found) => found.index);
  }

  indexOf(offset) {
    return offset + countWhile(this.pairs, (index, before) => index - before < offset);
  }

  offsetOf(index) {
    return index - countWhile(this.pairs, (other) => other < index);
  }

  /** Returns the span, in units, of a quote from the server, or null if it has no place. */
  spanOf({ text, start }) {
    return start === null ? null : [this.indexOf(start), this.indexOf(start) + text.length];
  }

  quoteOf([start, end]) {
    return { text: this.string.slice(start, end), start: this.offsetOf(start) };
  }

  /** Returns a span without the space at its ends, or null if that leaves nothing. */
  trimmed([start, end]) {
    const words = this.string.slice(start, end);
    return words.trim() ? [end - words.trimStart().length, start + words.trimEnd().length] : null;
  }

  isRightToLeft(index) {
    const line = this.string.lastIndexOf("\n", index) + 1;
    return RIGHT_TO_LEFT.test(this.string.slice(line, line + NEARBY));
  }

  /** Returns a span with its start (0) or end (1) at the next grapheme, word or sentence, forward (1) or back (-1). */
  moved(span, edge, step, granularity) {
    const from = Math.max(span[edge] - NEARBY, 0);
    // A line that was only wrapped ends no sentence.
    const nearby = this.string.slice(from, span[edge] + NEARBY).replace(/(?<!\n)\n(?!\n)/g, " ");
    const edges = Array.from(new Intl.Segmenter(undefined, { granularity }).segment(nearby))
      .map(({ index, segment }) => this.trimmed([from + index, from + index + segment.length])?.[edge])
      .filter((at) => at !== undefined && (at - span[edge]) * step > 0);
    const moved = span.with(edge, edges.at(step > 0 ? 0 : -1) ?? span[edge]);
    return moved[0] < moved[1] ? moved : span;
  }

  /** Returns where some words stand, in any letter case, spacing and style of quotation marks. */
  find(words) {
    const escaped = words.trim().replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    const pattern = escaped.replace(/\s+/g, "\\s+").replace(/['‘’]/g, "['‘’]").replace(/["“”]/g, '["“”]');
    const spans = [];
    for (const found of pattern ? this.string.matchAll(new RegExp(`${pattern}\\p{M}*`, "giu")) : []) {
      if (spans.push([found.index, found.index + found[0].length]) === MOST_MATCHES) break;
    }
    return spans;
  }
}

/** Returns how many of a list's first items pass a test, which all later ones fail. */
export function countWhile(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (passes(items[middle], middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}
