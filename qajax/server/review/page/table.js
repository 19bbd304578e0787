/** Holds the table's cells, and works out which rows a search, a filter and a sorting show. */

export const STATES = {
  doubtful: "Doubtful",
  found: "Found",
  absent: "Absent",
  reviewed: "Reviewed",
  outdated: "Changed since review",
  unreadable: "Unreadable",
  refilled: "Refilled",
};

export const FILTERS = ["all", ...Object.keys(STATES)];

export const keyOf = ({ source, field }) => JSON.stringify([source, field]);

const collator = new Intl.Collator(undefined, { numeric: true });
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/\s+/g, " ").toLowerCase();

/** Returns what stands in the table for a cell, as a line for each value. */
export function shown({ status, values }, field) {
  if (status !== "found") return [];
  if (!values.length || field.type === "presence") return ["present"];
  return values.map(([text, value]) => (field.type === "date" && value) || text);
}

export class Table {
  revision = 0;
  fields = [];
  rows = [];
  /** The rows that are shown, in order. They stay put while cells change, so that none jumps from under the reviewer. */
  view = [];
  arrangements = 0;
  /** The source of the open cell, whose row stays in view even if it no longer matches. */
  kept = null;
  next = [];
  /** What each cell that Learn last changed had said before, by its key. */
  refilled = new Map();
  filter = { state: "all", column: null, search: "" };
  sorting = null;
  #rows = new Map();
  #columns = new Map();

  update({ revision, isWhole, fields, cells, next, fewest }) {
    if (fields.some(({ name }, column) => name !== this.fields[column]?.name) || fields.length < this.fields.length) {
      [this.filter.column, this.sorting] = [null, null];
    }
    Object.assign(this, { revision, fields, next, fewest });
    if (isWhole) {
      this.#rows.clear();
      this.#columns = new Map(fields.map((field, column) => [field.name, column]));
    }
    for (const cell of cells) {
      if (!this.#rows.has(cell.source)) this.#rows.set(cell.source, { source: cell.source, cells: [] });
      this.rowOf(cell).cells[this.columnOf(cell)] = cell;
      this.rowOf(cell).revision = revision;
    }
    if (isWhole) {
      this.rows = [...this.#rows.values()];
      nameRows(this.rows);
      this.arrange();
    }
    this.count();
  }

  rowOf = ({ source }) => this.#rows.get(source);
  columnOf = ({ field }) => this.#columns.get(field);
  fieldOf = (cell) => this.fields[this.columnOf(cell)];
  cellOf = (cell) => this.rowOf(cell)?.cells[this.columnOf(cell)];
  isRefilled = (cell) => this.refilled.size > 0 && cell.state !== "reviewed" && this.refilled.has(keyOf(cell));

  /** A doubtful or reviewed cell is also found or absent. */
  #is(cell, name) {
    return name === "refilled" ? this.isRefilled(cell) : name === "all" || name === cell.state || name === cell.status;
  }

  /** Counts each field's cells by state. `present` counts the reviewed ones that have the field. */
  count() {
    this.counts = this.fields.map(() => Object.fromEntries(["present", ...FILTERS].map((name) => [name, 0])));
    for (const row of this.rows) {
      row.cells.forEach((cell, column) => {
        const counts = this.counts[column];
        for (const name of FILTERS) counts[name] += this.#is(cell, name);
        counts.present += cell.state === "reviewed" && cell.status === "found";
      });
    }
  }

  total(name, column = null) {
    return column === null ? this.counts.reduce((sum, counts) => sum + counts[name], 0) : this.counts[column][name];
  }

  /** Says whether a cell is one that the filter and the search ask for. */
  matches(row, column) {
    const [cell, { state, search }] = [row.cells[column], this.filter];
    if (!cell || (this.filter.column ?? column) !== column) return false;
    if (!this.#is(cell, state)) return false;
    if (!search) return true;
    row.words ??= folded(row.source);
    cell.words ??= folded([...cell.values.flat(), cell.cause].join(" "));
    return row.words.includes(search) || cell.words.includes(search);
  }

  search(text) {
    this.filter.search = folded(text).trim();
  }

  /** Sorts by a column, or by the documents' names for -1. Each call takes the next way, and the last undoes it. */
  sortBy(column) {
    const ways = ["ascending", "descending", ...(column < 0 ? [] : ["doubt"])];
    const way = ways[this.sorting?.column === column ? ways.indexOf(this.sorting.way) + 1 : 0];
    this.sorting = way ? { column, way } : null;
  }

  arrange() {
    this.arrangements += 1;
    this.view = this.rows.filter(
      (row) => row.source === this.kept || this.fields.some((_, column) => this.matches(row, column)),
    );
    if (!this.sorting) return;
    const sign = this.sorting.way === "descending" ? -1 : 1;
    const keys = new Map(this.view.map((row) => [row, this.#sortKey(row)]));
    this.view.sort((first, second) => {
      const [[rank, one], [otherRank, other]] = [keys.get(first), keys.get(second)];
      return rank - otherRank || sign * (typeof one === "number" ? one - other : collator.compare(one, other));
    });
  }

  /** Real dates and amounts come first, then words, and empty cells last, whichever way the column is sorted. */
  #sortKey(row) {
    const { column, way } = this.sorting;
    const cell = row.cells[column];
    if (column < 0) return [0, row.source];
    if (way === "doubt") return cell?.confidence == null || cell.state === "reviewed" ? [1, 0] : [0, cell.confidence];
    if (cell?.status !== "found") return [2, ""];
    const [text, value] = cell.values[0] ?? [""];
    return value == null ? [1, text] : [Number(typeof value === "string") / 2, value];
  }
}

/** Names each row without the folder that all the documents share. */
function nameRows(rows) {
  let shared = rows[0].source.replace(/[^/\\]*$/, "");
  for (const { source } of rows) {
    while (!source.startsWith(shared)) shared = shared.replace(/[^/\\]*.$/s, "");
  }
  for (const row of rows) row.name = row.source.slice(shared.length) || row.source;
}
