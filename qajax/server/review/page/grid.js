/** Draws the rows of the table that are in view, and keeps the cursor. */

import { $, classes, el, fill, number } from "./dom.js";
import { STATES, shown } from "./table.js";

const SPARE_ROWS = 4;
const LONGEST = 240;
const SORTINGS = { ascending: "↑ ascending", descending: "↓ descending", doubt: "least sure first" };

export class Grid {
  #row = null;
  #drawn = new Map();
  column = 0;

  constructor(table, { onOpen, onSort }) {
    Object.assign(this, { table, onOpen, onSort });
    $("grid").addEventListener("scroll", () => this.#drawRows());
    new ResizeObserver(() => this.#drawRows()).observe($("grid"));
    // The rows are drawn anew as they scroll and change, so a click, which needs one element twice, could be lost.
    $("rows").addEventListener("mousedown", (event) => (this.pressed = event.target.closest("[data-column]")?.dataset));
    $("rows").addEventListener("mouseup", (event) => {
      if (event.button !== 0 || !this.pressed) return;
      const { at, column } = this.pressed;
      this.#row = table.view[at].source;
      [this.column, this.pressed] = [column === "" ? this.column : Number(column), null];
      onOpen();
    });
  }

  /** The cursor's place among the rows that are shown. */
  get at() {
    return Math.max(
      this.table.view.findIndex((row) => row.source === this.#row),
      0,
    );
  }

  get cell() {
    return this.table.view[this.at]?.cells[this.column];
  }

  move(down, right) {
    const within = (at, count) => Math.max(Math.min(at, count - 1), 0);
    this.#row = this.table.view[within(this.at + down, this.table.view.length)]?.source;
    this.column = within(this.column + right, this.table.fields.length);
    this.reveal();
  }

  moveToFirstMatch() {
    const { table } = this;
    const matches = (column) => table.view.length === 0 || table.matches(table.view[0], column);
    if (!matches(this.column)) this.column = [...table.fields.keys()].find(matches);
    this.move(-Infinity, 0);
  }

  moveTo(cell) {
    [this.#row, this.column] = [cell.source, this.table.columnOf(cell)];
    this.reveal();
  }

  get rowsInView() {
    return Math.max(Math.floor($("grid").clientHeight / this.#rowHeight) - 1, 1);
  }

  get #rowHeight() {
    return $("head").offsetHeight || 50;
  }

  reveal() {
    const [grid, height] = [$("grid"), this.#rowHeight];
    const within = (now, least, most) => Math.min(Math.max(now, least), most);
    grid.scrollTop = within(grid.scrollTop, (this.at + 2) * height - grid.clientHeight, this.at * height);
    const [first, heading] = [$("head").firstChild, $("head").children[this.column + 1]];
    const right = heading.offsetLeft + heading.offsetWidth;
    grid.scrollLeft = within(grid.scrollLeft, right - grid.clientWidth, heading.offsetLeft - first.offsetWidth);
    this.#drawRows();
  }

  draw() {
    const { table } = this;
    this.column = Math.min(this.column, table.fields.length - 1);
    $("grid").style.setProperty("--fields", table.fields.length);
    $("grid").style.setProperty("--rows", table.view.length);
    $("grid").ariaRowCount = table.view.length + 1;
    $("no-rows").hidden = table.view.length > 0;
    const headings = table.fields.map(({ name, question }, column) => {
      const { reviewed, doubtful } = table.counts[column];
      return this.#heading(column, name, `${number(reviewed)} reviewed · ${number(doubtful)} doubtful`, question);
    });
    fill($("head"), this.#heading(-1, "Document"), headings);
    this.#drawRows();
  }

  #heading(column, name, detail, title) {
    const way = this.table.sorting?.column === column && this.table.sorting.way;
    const attributes = { role: "columnheader", title, "aria-sort": way === "doubt" ? "other" : way };
    return el(
      "div",
      { ...attributes, onclick: () => this.onSort(column) },
      el("span", { dir: "auto" }, name),
      el("span", { class: classes({ muted: true, sorted: way }) }, SORTINGS[way] ?? detail),
    );
  }

  #drawRows() {
    const [{ scrollTop }, cursor] = [$("grid"), this.at];
    const first = Math.max(Math.floor(scrollTop / this.#rowHeight) - SPARE_ROWS, 0);
    const rows = this.table.view.slice(first, first + this.rowsInView + 2 * SPARE_ROWS);
    // Laying a row out is what takes time, so one that would look the same is left where it is.
    const drawn = new Map();
    rows.forEach((row, index) => {
      const at = first + index;
      const look = JSON.stringify([
        at,
        row.source,
        row.revision,
        this.table.arrangements,
        at === cursor && this.column,
      ]);
      drawn.set(look, this.#drawn.get(look) ?? this.#drawRow(row, at, at === cursor));
    });
    for (const [look, node] of this.#drawn) if (!drawn.has(look)) node.remove();
    [...drawn.values()].forEach((node, index) => {
      if (!node.isConnected) $("rows").insertBefore(node, $("rows").children[index] ?? null);
    });
    this.#drawn = drawn;
    $("grid").setAttribute("aria-activedescendant", `cell-${cursor}-${this.column}`);
  }

  #drawRow(row, at, isCurrent) {
    // A document that cannot be read has one cause, which is told once.
    const isUnread = row.cells.every((cell) => cell.state === "unreadable");
    const columns = isUnread ? [row.cells[this.column] ? this.column : row.cells.length - 1] : this.table.fields.keys();
    const node = el(
      "div",
      { class: classes({ row: true, current: isCurrent }), role: "row", "aria-rowindex": at + 2 },
      el("div", { role: "rowheader", title: row.source, "data-at": at, "data-column": "" }, words(row.name)),
      [...columns].map((column) => this.#drawCell(row, at, column, isCurrent, isUnread)),
    );
    node.style.setProperty("--at", at);
    return node;
  }

  #drawCell(row, at, column, isCurrent, isUnread) {
    const cell = row.cells[column] ?? { state: "absent", status: "not read", values: [] };
    const [first, ...more] = shown(cell, this.table.fields[column]);
    const looks = {
      cell: true,
      empty: !first && !isUnread,
      "whole-row": isUnread,
      refilled: this.table.isRefilled(cell),
    };
    return el(
      "div",
      {
        id: `cell-${at}-${column}`,
        class: classes({ ...looks, dimmed: !isUnread && !this.table.matches(row, column) }),
        role: "gridcell",
        title: [STATES[cell.state], cell.cause].filter(Boolean).join(". "),
        "aria-selected": String(isCurrent && column === this.column),
        "data-state": cell.state,
        "data-at": at,
        "data-column": column,
      },
      words(cell.state === "unreadable" ? `Unreadable. ${cell.cause ?? ""}` : (first ?? cell.status)),
      more.length > 0 && el("span", { class: "more" }, `+${more.length}`),
    );
  }
}

const words = (text) => el("span", { class: "words", dir: "auto" }, text.slice(0, LONGEST));
