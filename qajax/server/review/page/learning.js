/** Starts Learn, shows how far it has come, and then says what changed and how good each field is. */

import { call } from "./api.js";
import { $, banner, button, counted, dismiss, el, fill, note, number } from "./dom.js";
import { keyOf } from "./table.js";

const STAGES = { learning: "Learning fields", comparing: "Scoring fields", extracting: "Refilling documents" };

export class Learning {
  status = { number: 0, state: "idle" };
  result = {};
  #reviewsAtStart = 0;

  constructor(table, { onRefilled, onShowRefilled }) {
    Object.assign(this, { table, onRefilled, onShowRefilled });
  }

  async update(status) {
    const isNews = status.state !== this.status.state || status.number !== this.status.number;
    if (isNews && !["idle", "running"].includes(status.state)) {
      const result = await call("learn", { action: "result" });
      // A lesson that failed or asks a question leaves the last scores true.
      this.result = { report: this.result.report, folder: this.result.folder, ...result };
      if (result.report || result.changed.length) {
        this.table.refilled = new Map(result.changed.map((cell) => [keyOf(cell), cell]));
        this.onRefilled();
      }
      const details = button(["Details", el("kbd", {}, "L")], () => this.show());
      banner("lesson", this.#tone, this.#outcome, details, dismiss("lesson"));
    }
    const isChanged = JSON.stringify(status) !== JSON.stringify(this.status);
    this.status = status;
    $("learn-label").textContent = status.state === "running" ? this.#progress : "Learn";
    $("learn").classList.toggle("due", status.state !== "running" && this.#isDue);
    if (isChanged && $("lesson").open) this.#draw(isNews);
  }

  get #canLearn() {
    return this.table.counts.some(({ present }) => present >= this.table.fewest);
  }

  get #isDue() {
    const reviews = this.table.total("reviewed");
    return this.#canLearn && reviews - this.#reviewsAtStart >= Math.max(5 * this.table.fields.length, reviews / 3);
  }

  get #progress() {
    const { stage, done, total } = this.status.progress ?? {};
    return STAGES[stage] ? `${STAGES[stage]}: ${number(done)} of ${number(total)}` : "Starting to learn…";
  }

  get #tone() {
    return { failed: "failed", asking: "outdated" }[this.result.state] ?? "news";
  }

  get #outcome() {
    const { state, changed, error, others, warnings } = this.result;
    const cells = counted(changed.length, "unreviewed cell");
    const warned = warnings.length ? `, with ${counted(warnings.length, "warning")}` : "";
    return {
      done: `Learn has finished${warned}, and changed ${cells}.`,
      stopped: `Learn was stopped, after it had changed ${cells}.`,
      failed: `Learn failed. Your reviews are safe. ${error}`,
      asking:
        `Learn has not started, since another model or version of qajax filled ${others}. Learn knows only this ` +
        "table's reviews, so if that model was better trained, the table would get worse.",
    }[state];
  }

  show() {
    banner("lesson");
    $("lesson").showModal();
    this.#draw(true);
  }

  async #act(action) {
    $("lesson").close();
    try {
      this.#reviewsAtStart = this.table.total("reviewed");
      await this.update(await call("learn", { action }));
    } catch (failure) {
      banner("lesson", "failed", failure.message, dismiss("lesson"));
    }
  }

  #draw(hasNewActions) {
    const { state } = this.status;
    const { report, folder, warnings = [] } = this.result;
    const intro =
      "Learn trains on the reviewed cells, and fills the others again, while you go on reviewing. " +
      `A field needs ${this.table.fewest} reviewed documents that have it, and about 20 make a good start.`;
    const method =
      "Each reviewed cell was scored by what was learned without its document. With a handful of cells the figures " +
      "are rough, and often too high. Once many doubtful cells are reviewed, the rest of a field scores higher.";
    fill(
      $("lesson-body"),
      state === "idle"
        ? el("p", {}, intro)
        : state === "running"
          ? note("news", this.#progress)
          : note(this.#tone, this.#outcome),
      this.#scores(report),
      report && el("p", { class: "muted" }, method),
      report && el("p", { class: "muted" }, "For more documents, give extract --model ", el("bdi", {}, folder)),
      state !== "running" && warnings.map((text) => note("doubtful", text)),
    );
    if (!hasNewActions) return;
    const reviews = counted(this.table.total("reviewed"), "review");
    const [label, action] = { running: ["Stop", "stop"], asking: ["Learn and replace them", "insist"] }[state] ?? [
      `Learn from ${reviews}`,
      "start",
    ];
    const main = button(label, () => this.#act(action), {
      class: action === "start" && "primary",
      disabled: action === "start" && !this.#canLearn,
    });
    const showRefilled = () => {
      $("lesson").close();
      this.onShowRefilled();
    };
    fill($("lesson-actions"), this.table.total("refilled") > 0 && button("Show the changed cells", showRefilled), main);
    const hasNews = state !== "done" || this.table.total("reviewed") !== this.#reviewsAtStart;
    (action === "start" && this.#canLearn && hasNews ? main : $("lesson").querySelector("button")).focus();
  }

  #scores(report) {
    const { table } = this;
    const headings = [
      "Field",
      "Reviewed",
      "With the field",
      "Doubtful",
      ...(report ? ["Changed", "F1 untrained", "F1 now"] : []),
      "",
    ];
    const rows = table.fields.map(({ name }, column) => {
      const { reviewed, present, doubtful, refilled } = table.counts[column];
      const scores = Object.hasOwn(report?.fields ?? {}, name) ? report.fields[name] : null;
      const now = scores?.learned && scores[scores.keeps].f1;
      const f1 = (score) => (score == null ? "–" : score.toFixed(0));
      const lacking = table.fewest - present;
      const verdict = scores?.learned
        ? scores.keeps === "learned"
          ? "Learned"
          : "Stays untrained"
        : lacking > 0
          ? `Needs ${lacking} more`
          : "Ready";
      const results = [
        number(refilled),
        f1(scores?.untrained?.f1),
        [now != null && el("progress", { max: 100, value: now }), f1(now)],
      ];
      const figures = [...[reviewed, present, doubtful].map(number), ...(report ? results : [])];
      return el(
        "tr",
        {},
        el("th", {}, el("bdi", {}, name)),
        figures.map((each) => el("td", {}, each)),
        el("td", { class: "muted" }, verdict),
      );
    });
    return el(
      "table",
      {},
      el(
        "thead",
        {},
        el(
          "tr",
          {},
          headings.map((text) => el("th", {}, text)),
        ),
      ),
      el("tbody", {}, rows),
    );
  }
}
