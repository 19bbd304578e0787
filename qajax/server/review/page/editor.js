/** Holds the open cell and what is selected in it, and saves each change before it shows it. */

import { call } from "./api.js";
import { $, banner, button, dismiss, isolated } from "./dom.js";
import { drawPanel } from "./panel.js";
import { Paper } from "./paper.js";
import { keyOf } from "./table.js";

/** `stated` is a date or an amount that was typed for a value. Any save of the cell takes it along. */
const quoteOf = ({ text, start, stated }) => ({ text, start, stated });

export class Editor {
  /** The cell as the server gave it when it was opened. A save names its stamp, and fails if that is out of date. */
  view = null;
  isOpen = false;
  isBusy = false;
  active = 0;
  selection = null;
  matches = [];
  undos = [];
  redos = [];
  isSaving = false;
  lastFailure = null;
  #openings = 0;

  constructor(table, { onSaved, onDrawn }) {
    Object.assign(this, { table, onSaved, onDrawn });
    this.paper = new Paper((span) => this.isReady && this.select(span, { isByMouse: true }));
  }

  get isReady() {
    return this.isOpen && this.view !== null && !this.isBusy;
  }

  get canReview() {
    return this.view.summary.state !== "unreadable" || this.view.version !== null;
  }

  get value() {
    return this.view.values[this.active];
  }

  spanOf = (quote) => (quote && this.view.version ? this.paper.text.spanOf(quote) : null);

  async open({ source, field }) {
    const opening = (this.#openings += 1);
    $("panel").classList.toggle("fresh", !this.isOpen);
    [this.isOpen, this.table.kept, $("panel").hidden] = [true, source, false];
    if (source !== this.view?.summary.source) $("source").textContent = this.table.rowOf({ source }).name;
    this.#wait(true);
    try {
      const view = await call("cell", { source, field, version: this.#versionFor(source) });
      if (opening !== this.#openings) return;
      banner("open");
      this.#show(view);
    } catch (failure) {
      if (opening !== this.#openings) return;
      banner("open", "failed", `The cell cannot be opened. ${failure.message}`, dismiss("open"));
      this.close();
    }
  }

  close() {
    this.#openings += 1;
    [this.isOpen, this.selection, this.table.kept, $("panel").hidden] = [false, null, null, true];
    this.#wait(false);
    this.onDrawn();
  }

  /** The document is sent again only if the page does not have it. */
  #versionFor(source) {
    return source === this.view?.summary.source ? this.view.version : null;
  }

  #wait(isBusy) {
    this.isBusy = isBusy;
    $("panel").ariaBusy = isBusy;
    $("panel").classList.toggle("saving", this.isSaving);
  }

  #show(view, active = 0) {
    if (view.document || !view.version) this.paper.show(view.document ?? { text: "", parts: [] });
    Object.assign(this, { view, active, selection: null, matches: [] });
    const isTypedAhead = document.activeElement === $("find");
    if (document.activeElement.id === "stated") $("paper").focus();
    if (!isTypedAhead) {
      $("find").value = "";
      getSelection().removeAllRanges();
    }
    $("panel").classList.remove("fresh");
    this.#wait(false);
    this.draw();
    this.#reveal(this.spanOf(this.value) ?? this.spanOf(view.candidates[0]));
    if (isTypedAhead) this.find($("find").value);
  }

  #reveal(span) {
    if (span) this.paper.reveal(span);
  }

  draw() {
    if (!this.isOpen || !this.view || !this.table.cellOf(this.view.summary)) return;
    const { paper, view } = this;
    paper.mark("candidates", view.candidates.map(this.spanOf));
    paper.mark("matches", this.matches);
    paper.mark("values", view.values.map(this.spanOf));
    paper.mark("active", [this.spanOf(this.value)]);
    paper.mark("selection", [this.selection]);
    drawPanel(this);
    this.onDrawn();
  }

  activate(at) {
    this.active = at % this.view.values.length || 0;
    this.select(null);
    this.#reveal(this.spanOf(this.value));
  }

  select(span, { isByMouse = false, edge = null } = {}) {
    if (!isByMouse && $("paper").contains(getSelection().anchorNode)) getSelection().removeAllRanges();
    if (isByMouse && String(span) === String(this.selection)) return;
    this.selection = span;
    this.draw();
    if (span && !isByMouse) this.#reveal(edge === null ? span : [span[edge] - edge, span[edge] + 1 - edge]);
  }

  /** Selects the active value, to move its edges. Without one it starts from a candidate, or from the first word. */
  adjust() {
    const first = () => this.paper.text.moved([0, 0], 1, 1, "word");
    this.select(this.spanOf(this.value) ?? this.spanOf(this.view.candidates[0]) ?? this.paper.text.trimmed(first()));
  }

  moveEdge(edge, step, granularity) {
    const { text } = this.paper;
    const isMirrored = granularity !== "sentence" && text.isRightToLeft(this.selection[edge] - edge);
    this.select(text.moved(this.selection, edge, isMirrored ? -step : step, granularity), { edge });
  }

  find(words) {
    this.matches = this.paper.text.find(words);
    this.select(this.matches.find(([start]) => start >= (this.selection?.[0] ?? 0)) ?? this.matches[0] ?? null);
  }

  findNext(step) {
    const at = this.matches.findIndex(([start]) => start === this.selection?.[0]);
    this.select(this.matches.at((at + step) % this.matches.length) ?? null);
  }

  get #quotes() {
    return this.view.values.map(quoteOf);
  }

  async confirm() {
    const { state, status } = this.view.summary;
    const isDone = state === "reviewed" && !this.view.isStale && !this.isOutOfDate;
    return (
      (isDone && !this.view.values.some((each) => each.stated)) ||
      this.#save(this.#quotes, { is_present: status === "found" })
    );
  }

  use = () =>
    this.#save(this.#quotes.toSpliced(this.active, 1, this.paper.text.quoteOf(this.selection)), {}, this.active);
  add = () => this.#save([...this.#quotes, this.paper.text.quoteOf(this.selection)], {}, this.view.values.length);
  remove = (at) => this.#save(this.#quotes.toSpliced(at, 1));
  markAbsent = () => this.#save([]);
  withdraw = () => this.#save(null);
  saveStated = () => this.#save(this.#quotes, {}, this.active);

  /** Whether the cell has changed elsewhere since it was opened. */
  get isOutOfDate() {
    const said = ({ state, status, values }) => JSON.stringify([state, status, values]);
    return (
      this.table.revision >= this.view.revision &&
      said(this.table.cellOf(this.view.summary)) !== said(this.view.summary)
    );
  }

  async #save(quotes, more = {}, active = 0) {
    const { summary, stamp, version } = this.view;
    const body = { source: summary.source, field: summary.field, stamp, version, quotes, ...more };
    const number = await this.#send("save", body, summary, active);
    if (number === null) return false;
    this.undos.push({ number, cell: summary });
    this.redos = [];
    this.onDrawn();
    return true;
  }

  /** Undoes the last change, or with the lists swapped redoes it. The cell is opened, so that the effect is seen. */
  async undo(from = this.undos, to = this.redos) {
    const { cell, number } = from.at(-1);
    const undone = await this.#send("undo", { number, version: this.#versionFor(cell.source) }, cell, 0);
    if (undone !== null) to.push({ cell, number: undone });
    if (undone !== null || this.lastFailure?.status === 409) from.pop();
    this.onDrawn();
    return undone === null ? null : cell;
  }

  redo = () => this.undo(this.redos, this.undos);

  /** Returns the number that undoes a change, or null if the change was not saved. */
  async #send(name, body, cell, active) {
    const label = `${isolated(cell.field)} of ${isolated(this.table.rowOf(cell)?.name ?? cell.source)}`;
    const opening = (this.#openings += 1);
    this.isSaving = true;
    this.#wait(true);
    status("", "Saving…");
    try {
      const view = await call(name, body);
      await this.onSaved();
      this.lastFailure = null;
      banner("save");
      status("reviewed", `${name === "save" ? "Saved" : "Put back"} ${label}`);
      if (opening === this.#openings) {
        [this.isOpen, this.table.kept, $("panel").hidden] = [true, cell.source, false];
        this.#show(view, Math.min(active, Math.max(view.values.length - 1, 0)));
      }
      return view.undo;
    } catch (failure) {
      this.lastFailure = failure;
      status("failed", "Not saved");
      const reopen =
        failure.status === 409 && this.table.cellOf(cell) && button("Show it as it is now", () => this.reopen(cell));
      banner("save", "failed", `Not saved: ${label}. ${failure.message}`, reopen, dismiss("save"));
      return null;
    } finally {
      this.isSaving = false;
      if (opening === this.#openings) this.#wait(false);
    }
  }

  /** Opens a cell again. The selection stays if the document has not changed, so that it can still be saved. */
  async reopen(cell = this.view.summary) {
    const { selection, view } = this;
    banner("save");
    await this.open(cell);
    if (this.isReady && keyOf(view.summary) === keyOf(cell) && view.version === this.view.version)
      this.select(selection);
  }
}

function status(state, text) {
  $("saving").dataset.state = state;
  $("saving").textContent = text;
}
