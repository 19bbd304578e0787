/** Shows a document, marks spans in it, and says which span the mouse has selected. Spans are in UTF-16 units. */

import { $, el } from "./dom.js";
import { Text, countWhile } from "./text.js";

const BLOCK = 2000;
const LAYERS = ["candidates", "matches", "values", "active", "selection"];

export class Paper {
  text = new Text("");
  #starts = [];

  constructor(onSelect) {
    const report = () => {
      const span = this.#selected();
      if (span) onSelect(span);
    };
    const finish = () => {
      if (getSelection().isCollapsed) onSelect(null);
      else if (this.#selected()) report();
      else getSelection().removeAllRanges();
    };
    // With the pointer held, a drag that leaves the document ends at the nearest words, and not at its very end.
    $("paper").addEventListener("pointerdown", ({ pointerId }) => $("paper").setPointerCapture(pointerId));
    $("paper").addEventListener("mousedown", ({ button, shiftKey, clientX }) => {
      const isOnScrollbar = clientX > $("paper").getBoundingClientRect().left + $("paper").clientWidth;
      if (button !== 0 || isOnScrollbar) return;
      if (!shiftKey) getSelection().removeAllRanges();
      else if (!$("paper").contains(getSelection().anchorNode)) {
        const [marked] = [...CSS.highlights.get("selection"), ...CSS.highlights.get("active")];
        if (marked) getSelection().collapse(marked.startContainer, marked.startOffset);
      }
      addEventListener("mouseup", finish, { once: true });
    });
    // A finger, a screen reader and the browser's own caret select without the mouse.
    document.addEventListener("selectionchange", report);
  }

  /** Each block holds one text node and nothing else, so a place in the page is a place in the text. */
  show({ text, parts }) {
    this.text = new Text(text);
    const labels = new Map(parts.map(([start, label]) => [this.text.indexOf(start), label]));
    const edges = [...new Set([0, ...labels.keys(), text.length])];
    this.#starts = edges.slice(0, -1).flatMap((start, at) => [...blockStarts(text, start, edges[at + 1])]);
    const blocks = document.createDocumentFragment();
    this.#starts.forEach((start, at) => {
      blocks.append(
        el("div", { class: "block", "data-part": labels.get(start) }, text.slice(start, this.#starts[at + 1])),
      );
    });
    this.blocks = [...blocks.children];
    $("paper").replaceChildren(blocks);
    $("paper").scrollTop = 0;
  }

  /** Marks spans without touching the text, which keeps Arabic letters joined and a selection where it is. */
  mark(layer, spans) {
    const highlight = new Highlight(...spans.filter(Boolean).map((span) => this.#range(span)));
    highlight.priority = LAYERS.indexOf(layer);
    CSS.highlights.set(layer, highlight);
  }

  /** Scrolls to a span, unless it is well in view. */
  reveal(span) {
    const [range, paper] = [this.#range(span), $("paper")];
    const block = range.startContainer.parentElement;
    // The blocks around it are laid out for good, or they would move it as they came into view.
    for (const each of [block.previousSibling, block, block.nextSibling])
      each?.style.setProperty("content-visibility", "visible");
    const [view, { top, bottom }] = [paper.getBoundingClientRect(), range.getBoundingClientRect()];
    if (top > view.top + 16 && bottom < view.bottom - 16) return;
    paper.scrollTop += top - view.top - Math.max((view.height - (bottom - top)) / 2.5, 24);
  }

  #range([start, end]) {
    const range = new Range();
    const first = countWhile(this.#starts, (each) => each <= start) - 1;
    const last = countWhile(this.#starts, (each) => each < end) - 1;
    range.setStart(this.blocks[first].firstChild, start - this.#starts[first]);
    range.setEnd(this.blocks[last].firstChild, end - this.#starts[last]);
    return range;
  }

  #selected() {
    const selection = getSelection();
    const isInside = [selection.anchorNode, selection.focusNode].every((node) => $("paper").contains(node));
    if (selection.isCollapsed || !isInside) return null;
    const { startContainer, startOffset, endContainer, endOffset } = selection.getRangeAt(0);
    return this.text.trimmed([this.#indexAt(startContainer, startOffset), this.#indexAt(endContainer, endOffset)]);
  }

  /** Counts the text before a place. */
  #indexAt(node, offset) {
    const before = new Range();
    before.selectNodeContents($("paper"));
    before.setEnd(node, offset);
    return before.toString().length;
  }
}

/** Yields the starts of blocks that end with a line, or with a word if the line is very long. */
function* blockStarts(text, start, end) {
  while (start < end) {
    yield start;
    const ahead = text.slice(start + BLOCK, Math.min(start + 5 * BLOCK, end));
    const cut = ahead.indexOf("\n") + 1 || (ahead.length === 4 * BLOCK && ahead.search(/[ 。][^ 。]*$/) + 1);
    start = cut ? start + BLOCK + cut : end;
  }
}
