/** Draws what the open cell says: its notes, its values, its candidates and the selection. */

import { $, button, classes, el, fill, isolated, note, number } from "./dom.js";
import { STATES, keyOf, shown } from "./table.js";

const LONGEST = 600;

const kbd = (key) => el("kbd", {}, key);
const words = (text) => el("div", { class: "words", dir: "auto" }, text.slice(0, LONGEST));
const inWords = (cell, field) =>
  shown(cell, field)
    .map((text) => `“${isolated(text.slice(0, 120))}”`)
    .join(", ") || cell.status;

/** Leaves out the middle of a long selection, since its edges are what a reviewer has to check. */
function bothEnds(text) {
  const all = text.split(/\s+/);
  return all.length < 20
    ? text
    : [...all.slice(0, 7), `… ${number(all.length - 14)} words …`, ...all.slice(-7)].join(" ");
}

export function drawPanel(editor) {
  const { table, view, selection, matches } = editor;
  const { summary } = view;
  const field = table.fieldOf(summary);
  Object.assign($("source"), { textContent: table.rowOf(summary).name, title: summary.source });
  $("field-name").textContent = field.name;
  $("question").textContent = field.question;
  $("state").dataset.state = summary.state;
  $("state").textContent = summary.state === "outdated" ? "Changed" : STATES[summary.state];
  $("no-paper").hidden = view.version !== null;
  $("no-paper-text").textContent = view.fault;
  const match = matches.findIndex(([start]) => start === selection?.[0]) + 1;
  $("matches").textContent = !$("find").value.trim()
    ? ""
    : matches.length
      ? `${match || "–"} of ${matches.length}`
      : "Not found";
  const next = summary.state === "reviewed" && !view.isStale;
  $("confirm-label").textContent = next
    ? "Go on"
    : summary.status === "found"
      ? "Confirm"
      : "Confirm that it is absent";

  fill($("notes"), notes(editor, field));
  const candidate = view.candidates.findIndex((each) => String(editor.spanOf(each)) === String(selection));
  const isOwn = selection && candidate < 0;
  const selected = isOwn && words(bothEnds(editor.paper.text.quoteOf(selection).text));
  fill($("selection"), isOwn && [el("h3", {}, "Selection"), el("div", { class: "card chosen" }, selected)]);
  // A value is left as it is while its date or amount is being typed.
  if (document.activeElement?.id !== "stated") fill($("values"), values(editor, field));
  const candidates = view.candidates.map((each, at) =>
    el(
      "div",
      {
        class: classes({ card: true, chosen: selection && at === candidate }),
        onclick: () => editor.isReady && editor.select(editor.spanOf(each)),
      },
      words(each.text),
      el("div", { class: "facts" }, el("span", {}, facts(each, view)), at < 9 && view.version && kbd(at + 1)),
    ),
  );
  fill($("candidates"), candidates.length > 0 && [el("h3", {}, "Other candidates"), ...candidates]);
}

function notes(editor, field) {
  const { table, view } = editor;
  const { state, cause } = view.summary;
  const [was, isReviewed] = [table.refilled.get(keyOf(view.summary)), view.stamp !== ""];
  const changed = `The document has changed since this cell was ${isReviewed ? "reviewed" : "filled"}. Check it against the new text.`;
  const again = button(["Show", kbd("R")], () => editor.reopen());
  return [
    editor.isOutOfDate &&
      note("news", `It was changed elsewhere, and is now ${inWords(table.cellOf(view.summary), field)}.`, again),
    view.isStale && note("outdated", changed),
    view.answered && note("outdated", `The question has changed. This review answered “${isolated(view.answered)}”`),
    cause &&
      !(state === "outdated" && (view.isStale || view.answered)) &&
      cause !== view.fault &&
      note(state === "outdated" ? state : "unreadable", cause),
    was && !isReviewed && !editor.isOutOfDate && note("refilled", `Before Learn it was ${inWords(was, field)}.`),
  ];
}

function facts({ place, confidence, start }, { calibrated, version }, isReviewed = false) {
  const sureness = calibrated ? `${Math.round(100 * confidence)}% likely` : `score ${confidence.toFixed(2)}`;
  const where = start === null && version ? "not in the document" : place && isolated(place);
  return [where, !isReviewed && sureness].filter(Boolean).join(" · ");
}

function values(editor, field) {
  const { view, active } = editor;
  const { length } = view.values;
  if (view.summary.state === "unreadable") return [];
  const none =
    view.summary.status === "found" ? "Present, with no quote." : view.stamp ? "Absent." : "Nothing was found.";
  const cards = view.values.map((value, at) => {
    const remove = (event) => {
      event.stopPropagation();
      if (editor.isReady) editor.remove(at);
    };
    const isStated = at === active && ["date", "amount"].includes(field.type);
    return el(
      "div",
      {
        class: classes({ card: true, active: at === active }),
        onclick: ({ target }) => editor.isReady && !target.closest(".box") && editor.activate(at),
      },
      words(value.text),
      isStated && stated(editor, field, value),
      el(
        "div",
        { class: "facts" },
        el("span", {}, facts(value, view, view.stamp !== "")),
        button(["Remove", at === active && kbd("Del")], remove, { class: "quiet" }),
      ),
    );
  });
  const heading = el("h3", {}, length > 1 ? `${length} values` : "Value");
  return [
    heading,
    ...(length ? cards : [el("div", { class: "card empty" }, `${none} To fill it, select words in the document.`)]),
  ];
}

function stated(editor, { type }, quote) {
  const saved = String(quote.value ?? "");
  const oninput = () => (quote.stated = ["", saved].includes(input.value.trim()) ? undefined : input.value);
  const onkeydown = (event) => {
    if (event.key === "Escape") [input.value, quote.stated] = [saved, undefined];
    if (!["Enter", "Tab"].includes(event.key) || !quote.stated) return;
    // The box keeps the keys until it is saved, or a second Enter would confirm the old value.
    event.preventDefault();
    if (editor.isReady) editor.saveStated();
  };
  const placeholder = `unclear; type as ${type === "date" ? "2020-03-31" : "1250.50"}`;
  const input = el("input", {
    id: "stated",
    value: quote.stated ?? saved,
    placeholder,
    autocomplete: "off",
    oninput,
    onkeydown,
  });
  return el("label", { class: "box" }, type === "date" ? "Date" : "Amount", input, kbd("T"));
}
