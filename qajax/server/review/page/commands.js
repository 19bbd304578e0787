/** Lists all that a reviewer can do, with its keys. Of two commands for one key, the first that applies is run. */

import { $ } from "./dom.js";

const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const [SIDEWAYS, UPRIGHT] = [
  ["ArrowLeft", "ArrowRight"],
  ["ArrowUp", "ArrowDown"],
];

export function commandsOf(page) {
  const { table, grid, editor, learning } = page;
  const isOpen = () => editor.isOpen && editor.view !== null;
  const canReview = () => isOpen() && editor.canReview;
  const hasText = () => isOpen() && editor.view.version !== null;
  const hasSelection = () => hasText() && editor.selection !== null;
  const hasValue = () => isOpen() && editor.value !== undefined;
  const field = () => table.fieldOf(editor.view.summary);
  // While a cell is being opened or saved, a key would act on what the reviewer has not seen.
  const ready = (run) => (event) => editor.isReady && run(event);
  const idle = (run) => (event) => !editor.isSaving && run(event);
  const focus = (id) => () => ($(id).focus(), $(id).select());
  const moveEdge = ready(({ key, shiftKey, altKey }) => {
    const [down, right] = STEPS[key];
    editor.moveEdge(shiftKey ? 0 : 1, down + right, down ? "sentence" : altKey ? "grapheme" : "word");
  });
  const edge = { when: hasSelection, run: moveEdge, repeats: true };

  return {
    "Review a cell": {
      next: { keys: ["n"], label: "Review the most useful cell, or skip this one", run: idle(() => page.offerNext()) },
      confirm: {
        keys: ["Enter"],
        label: "Confirm, and go on",
        when: () => canReview() && !hasSelection() && editor.view.summary.state !== "unreadable",
        run: ready(async () => (await editor.confirm()) && page.goOn()),
      },
      absent: {
        keys: ["a"],
        label: "Mark it absent, and go on",
        when: canReview,
        run: ready(async () => (await editor.markAbsent()) && page.goOn()),
      },
      candidate: {
        keys: [..."123456789"],
        shown: ["1–9"],
        label: "Select a candidate",
        hint: "candidate",
        when: () => hasText() && editor.view.candidates.length > 0,
        run: ready(({ key }) => editor.select(editor.spanOf(editor.view.candidates[key - 1]) ?? editor.selection)),
      },
      value: {
        keys: ["v"],
        label: "Go to its next value",
        hint: "next value",
        when: () => isOpen() && !hasSelection() && editor.view.values.length > 1,
        run: ready(() => editor.activate(editor.active + 1)),
      },
      remove: {
        keys: ["Delete", "Backspace"],
        label: "Remove the value",
        when: hasValue,
        run: ready(() => editor.remove(editor.active)),
      },
      type: {
        keys: ["t"],
        label: "Type the value's date or amount",
        when: () => hasValue() && $("stated") !== null,
        run: ready(focus("stated")),
      },
      withdraw: {
        keys: ["x"],
        label: "Take the review back",
        when: () => isOpen() && !hasSelection() && editor.view.stamp !== "",
        run: ready(() => editor.withdraw()),
      },
      reopen: { keys: ["r"], label: "Show it as it is now", when: isOpen, run: ready(() => editor.reopen()) },
      undo: {
        keys: ["u", "Ctrl+z"],
        label: "Undo",
        when: () => editor.undos.length > 0,
        run: idle(() => page.showUndone(editor.undo())),
      },
      redo: {
        keys: ["Shift+u", "Ctrl+Shift+z", "Ctrl+y"],
        shown: ["Shift", "U"],
        label: "Redo",
        when: () => editor.redos.length > 0,
        run: idle(() => page.showUndone(editor.redo())),
      },
    },
    "Select words": {
      find: {
        keys: ["f"],
        label: "Find words. ↑ and ↓ go through the matches",
        hint: "find words",
        when: () => editor.isOpen && (editor.isBusy || hasText()),
        run: focus("find"),
      },
      adjust: {
        keys: ["e"],
        label: "Select the value, to move its edges",
        hint: "move its edges",
        when: () => hasText() && !hasSelection(),
        run: ready(() => editor.adjust()),
      },
      word: { keys: SIDEWAYS, shown: ["←", "→"], label: "Move the end by a word", hint: "end by a word", ...edge },
      sentence: {
        keys: UPRIGHT,
        shown: ["↑", "↓"],
        label: "Move the end by a sentence",
        hint: "by a sentence",
        ...edge,
      },
      start: {
        keys: [],
        shown: ["Shift"],
        label: "With an arrow, move the start",
        hint: "moves the start",
        when: hasSelection,
      },
      letter: {
        keys: [],
        shown: ["Alt"],
        label: "With ← or →, move by a letter",
        hint: "by a letter",
        when: hasSelection,
      },
      use: {
        keys: ["Enter"],
        label: "Use the selection in place of the value",
        when: hasSelection,
        run: ready(() => editor.use()),
      },
      add: {
        keys: ["+", "="],
        label: "Add the selection as another value",
        when: () => hasSelection() && hasValue() && field().several !== false,
        run: ready(() => editor.add()),
      },
      unselect: {
        keys: ["Escape"],
        label: "Drop the selection",
        hint: "drop it",
        when: hasSelection,
        run: () => editor.select(null),
      },
    },
    "Move about": {
      move: {
        keys: Object.keys(STEPS),
        shown: ["←", "↑", "↓", "→"],
        label: "Go to another cell",
        hint: "another cell",
        when: () => !hasSelection(),
        run: idle(({ key }) => page.move(...STEPS[key])),
        repeats: true,
      },
      page: {
        keys: ["PageUp", "PageDown"],
        shown: ["PgUp", "PgDn"],
        label: "Scroll the table or the document",
        run: ({ key }) => page.scroll(key === "PageUp" ? -1 : 1),
        repeats: true,
      },
      ends: {
        keys: ["Home", "End"],
        shown: ["Home", "End"],
        label: "Go to the first or the last document",
        when: () => !editor.isOpen,
        run: ({ key }) => page.move(key === "Home" ? -Infinity : Infinity, 0),
      },
      open: {
        keys: ["Enter"],
        label: "Open the cell",
        hint: "open",
        when: () => !editor.isOpen && Boolean(grid.cell),
        run: () => page.open(),
      },
      close: { keys: ["Escape"], label: "Close it", when: () => editor.isOpen, run: () => page.close() },
    },
    "The table": {
      search: { keys: ["/"], label: "Search", run: focus("search") },
      filter: {
        keys: ["g"],
        label: "Go to the next filter",
        hint: "filter",
        when: () => !editor.isOpen,
        run: () => page.nextFilter(),
      },
      sort: {
        keys: ["s"],
        label: "Sort by this field",
        hint: "sort",
        when: () => !editor.isOpen,
        run: () => page.sortBy(grid.column),
      },
      sortNames: {
        keys: ["Shift+s"],
        shown: ["Shift", "S"],
        label: "Sort by the documents' names",
        run: () => page.sortBy(-1),
      },
      reset: { keys: ["Escape"], label: "Show all documents", run: () => page.showAll() },
      learn: { keys: ["l"], label: "Learn, and see how good each field is", run: () => learning.show() },
      download: { keys: ["d"], label: "Download", run: () => $("download").showModal() },
      keys: { keys: ["?"], label: "Show this list", run: () => $("keys").showModal() },
    },
  };
}
