/** Joins the parts of the page, and keeps them in step with the server. */

import { call } from "./api.js";
import { commandsOf } from "./commands.js";
import { $, banner, button, counted, dismiss, el, fill, number } from "./dom.js";
import { Editor } from "./editor.js";
import { Grid } from "./grid.js";
import { bind } from "./keys.js";
import { Learning } from "./learning.js";
import { FILTERS, STATES, Table, keyOf } from "./table.js";

const POLL_MILLISECONDS = 1000;
const ALWAYS_LISTED = ["all", "doubtful", "found", "absent", "reviewed"];

class Page {
  table = new Table();
  grid = new Grid(this.table, { onOpen: () => this.open(), onSort: (column) => this.sortBy(column) });
  editor = new Editor(this.table, { onSaved: () => this.refresh(), onDrawn: () => this.drawKeys() });
  learning = new Learning(this.table, {
    onRefilled: () => this.#recount(),
    onShowRefilled: () => this.filterBy("refilled"),
  });
  drawKeys = bind(commandsOf(this), () => this.focusHome());
  /** Whether the open cell was offered by "Review next". If so, the next one is too. */
  #isGuided = false;
  #skipped = new Set();
  #refreshed = Promise.resolve();

  constructor() {
    $("search").addEventListener("input", () => this.#arrange(() => this.table.search($("search").value)));
    $("field").addEventListener("change", () => {
      const column = $("field").selectedIndex - 1;
      this.#arrange(({ filter }) => (filter.column = column < 0 ? null : column));
    });
    $("find").addEventListener("input", () => this.editor.isReady && this.editor.find($("find").value));
    $("find").addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (step && this.editor.isReady) this.editor.findNext(step);
      // Without a match Enter stays in the box, or a second one would confirm the value that was to be replaced.
      const isLacking = $("find").value.trim() && !(this.editor.isReady && this.editor.matches.length);
      if (step || (event.key === "Enter" && isLacking)) event.preventDefault();
    });
    for (const node of document.querySelectorAll("[data-ending]")) {
      node.addEventListener("click", () => this.#download(node.dataset.ending));
    }
    for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", () => this.focusHome());
    addEventListener("hashchange", () => location.reload());
    addEventListener("beforeunload", (event) => this.editor.isSaving && event.preventDefault());
  }

  async poll() {
    await this.refresh();
    setTimeout(() => this.poll(), POLL_MILLISECONDS);
  }

  /** Fetches what has changed, after any such request that is under way. */
  refresh() {
    const fail = ({ message }) => {
      banner("server", "failed", `Nothing can be saved. ${message}`);
      $("learn-label").textContent = "Learn";
      [$("splash-title").textContent, $("splash-text").textContent] = ["The table cannot be opened", message];
    };
    return (this.#refreshed = this.#refreshed.then(() => this.#fetch()).catch(fail));
  }

  async #fetch() {
    const { table, editor } = this;
    const news = await call("table", { since: table.revision });
    banner("server");
    banner("file", "failed", news.fault && `The table's file is not being updated. ${news.fault}`);
    // The tab's history counts the notices that it has shown, so that a reload does not show them again.
    const notices = news.notices.slice(history.state ?? 0);
    for (const text of notices) banner(text, "outdated", text, dismiss(text));
    if (notices.length) history.replaceState(news.notices.length, "");
    if (news.cells) {
      table.update(news);
      if (news.isWhole) this.#reshape(news);
      if (editor.isOpen && editor.view && !table.cellOf(editor.view.summary)) this.close();
      this.draw();
    }
    await this.learning.update(news.lesson);
  }

  #reshape({ name }) {
    const isFirst = $("app").hidden;
    [$("app").hidden, $("splash").hidden] = [false, true];
    $("name").textContent = name;
    document.title = `${name} · qajax review`;
    fill(
      $("field"),
      ["in any field", ...this.table.fields.map((field) => `in ${field.name}`)].map((text) => el("option", {}, text)),
    );
    $("field").selectedIndex = (this.table.filter.column ?? -1) + 1;
    if (isFirst) this.focusHome();
  }

  #recount() {
    this.table.count();
    this.#arrange();
  }

  get #filters() {
    const { table } = this;
    const isListed = (state) => ALWAYS_LISTED.includes(state) || state === table.filter.state || table.total(state) > 0;
    return FILTERS.filter(isListed);
  }

  draw() {
    const { table } = this;
    const [reviewed, readable] = [table.total("reviewed"), table.total("all") - table.total("unreadable")];
    Object.assign($("progress"), { max: readable || 1, value: reviewed });
    $("reviewed").textContent = `${number(reviewed)} of ${counted(readable, "cell")} reviewed`;
    $("shown").textContent =
      `${table.view.length < table.rows.length ? `${number(table.view.length)} of ` : ""}${counted(table.rows.length, "document")}`;
    const focused = $("filters").querySelector(":focus")?.dataset.state;
    const filters = this.#filters.map((state) => {
      const label = [
        STATES[state] ?? "All",
        el("span", { class: "muted" }, number(table.total(state, table.filter.column))),
      ];
      return button(label, () => this.filterBy(state), {
        "data-state": state,
        "aria-pressed": String(state === table.filter.state),
      });
    });
    fill($("filters"), filters);
    filters.find((node) => node.dataset.state === focused)?.focus();
    this.grid.draw();
    if (this.editor.isReady) this.editor.draw();
    this.drawKeys();
  }

  #arrange(change = null) {
    if (change && this.editor.isOpen) this.editor.close();
    change?.(this.table);
    this.table.arrange();
    this.draw();
    if (change) this.grid.moveToFirstMatch();
  }

  filterBy = (state) => this.#arrange(({ filter }) => (filter.state = state));
  nextFilter = () => this.filterBy(this.#filters[this.#filters.indexOf(this.table.filter.state) + 1] ?? "all");
  sortBy = (column) => this.#arrange((table) => table.sortBy(column));

  showAll() {
    [$("search").value, $("field").selectedIndex] = ["", 0];
    this.table.filter = { state: "all", column: null, search: "" };
    this.#arrange();
    this.grid.reveal();
  }

  focusHome() {
    $(this.editor.isOpen ? "paper" : "grid").focus({ preventScroll: true });
  }

  open(cell = this.grid.cell, isGuided = false) {
    if (!cell) return this.close();
    this.#isGuided = isGuided;
    banner("done");
    this.editor.open(cell);
    this.#point(cell);
  }

  /** Puts the cursor on a cell, and shows every row if the cell's is not among those shown. */
  #point(cell) {
    if (!this.table.view.includes(this.table.rowOf(cell))) this.showAll();
    this.grid.moveTo(cell);
    // Words that are typed ahead into the box would otherwise go on as commands.
    if (document.activeElement !== $("find")) this.focusHome();
  }

  close() {
    this.editor.close();
    this.grid.reveal();
    this.focusHome();
  }

  move(down, right) {
    this.grid.move(down, right);
    if (this.editor.isOpen) this.open();
  }

  scroll(step) {
    if (this.editor.isOpen) $("paper").scrollBy(0, 0.85 * step * $("paper").clientHeight);
    else this.grid.move(step * this.grid.rowsInView, 0);
  }

  /** Opens the cell from which Learn would gain most, among those that were not skipped. */
  offerNext() {
    const { editor, table } = this;
    if (editor.isOpen && this.#isGuided) this.#skipped.add(keyOf(this.grid.cell ?? {}));
    const offered = table.next.map(([source, field]) => ({ source, field }));
    if (offered.every((cell) => this.#skipped.has(keyOf(cell)))) this.#skipped.clear();
    const cell = offered.find((each) => !this.#skipped.has(keyOf(each)));
    if (cell) this.open(cell, true);
    else this.#finish("Every cell is reviewed. The table is ready to download.");
  }

  /** Opens the next cell after a review: an offered one, or else the next unreviewed one that the filter shows. */
  goOn() {
    const { editor, grid, table } = this;
    if (!editor.isOpen || keyOf(editor.view.summary) !== keyOf(grid.cell ?? {})) return;
    if (this.#isGuided) {
      this.#isGuided = false;
      return this.offerNext();
    }
    const [width, isDue] = [table.fields.length, (cell) => !["reviewed", "unreadable"].includes(cell.state)];
    for (let at = grid.at * width + grid.column + 1; at < table.view.length * width; at += 1) {
      const [row, column] = [table.view[Math.floor(at / width)], at % width];
      if (table.matches(row, column) && isDue(row.cells[column])) return this.open(row.cells[column]);
    }
    this.#finish(
      table.next.length
        ? "That was the last cell of this list."
        : "Every cell is reviewed. The table is ready to download.",
    );
  }

  #finish(text) {
    this.close();
    banner("done", "reviewed", text, dismiss("done"));
  }

  async showUndone(undoing) {
    const cell = await undoing;
    banner("done");
    if (cell && this.editor.isOpen && keyOf(cell) === keyOf(this.editor.view.summary)) this.#point(cell);
  }

  async #download(ending) {
    $("download-status").textContent = "Writing the file…";
    try {
      const href = URL.createObjectURL(await call("download", { ending }, "blob"));
      el("a", { href, download: $("name").textContent.replace(/\.[^.]*$/, ending) }).click();
      $("download").close();
    } catch (failure) {
      $("download").close();
      banner("download", "failed", `The download failed. ${failure.message}`, dismiss("download"));
    }
    $("download-status").textContent = "";
  }
}

if (globalThis.Highlight) new Page().poll();
else $("splash-title").textContent = "This browser is too old for this page. Please update it.";
