/** Binds commands to keys and buttons, and shows the keys: on the buttons, at the foot of the page and in a list. */

import { $, el, fill } from "./dom.js";

const SYMBOLS = {
  ArrowUp: "↑",
  ArrowDown: "↓",
  ArrowLeft: "←",
  ArrowRight: "→",
  Escape: "Esc",
  Delete: "Del",
  PageUp: "PgUp",
  PageDown: "PgDn",
};

const spelled = (key) => SYMBOLS[key] ?? (key.length === 1 ? key.toUpperCase() : key);
const keysOf = ({ keys, shown = keys.slice(0, 1).map(spelled) }) => shown.map((key) => el("kbd", {}, key));
const applies = (command) => command.when?.() ?? true;

function keyIn(event) {
  // A letter of another script stands for the Latin one on the same key.
  const key = /^Key/.test(event.code) && /^[^\0-\x7f]+$/.test(event.key) ? event.code.slice(3) : event.key;
  const isControl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const isShifted = event.shiftKey && /^[a-z]$/i.test(key);
  return `${isControl ? "Ctrl+" : ""}${isShifted ? "Shift+" : ""}${key.length === 1 ? key.toLowerCase() : key}`;
}

/**
 * `groups` has commands by heading and name. Each has `keys`, a `label` and `run`, and may have `when`, `shown` for
 * its keys, a `hint` for the foot of the page, and `repeats`. Returns a function that updates what is shown of them.
 */
export function bind(groups, focusHome) {
  const commands = Object.assign({}, ...Object.values(groups));
  const buttons = [...document.querySelectorAll("[data-command]")];
  for (const node of buttons) {
    const command = commands[node.dataset.command];
    node.append(...keysOf(command));
    node.addEventListener("click", () => {
      focusHome();
      if (applies(command)) command.run({});
    });
  }
  // A button that was clicked does not keep the focus, or the next Enter would press it again.
  $("app").addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault());
  // A click in the table or beside the document changes what is under the pointer, so its double must do nothing.
  let isFinal = false;
  const dropDouble = (event) => {
    if (event.detail < 2 && event.type === "mousedown") isFinal = event.target.matches(":is(#rows, aside) :not(input)");
    if (event.detail < 2 || !isFinal) return;
    event.preventDefault();
    event.stopPropagation();
  };
  for (const type of ["mousedown", "click"]) addEventListener(type, dropDouble, { capture: true });

  addEventListener("keydown", (event) => {
    const [key, { target }] = [keyIn(event), event];
    if (event.defaultPrevented || event.isComposing || target.closest("dialog")) return;
    if (target.matches("input, select")) {
      if (key === "Escape" || key === "Enter") focusHome();
      return;
    }
    if ((target.matches("button") && (key === "Enter" || key === " ")) || (event.altKey && /^[a-z]$/.test(key))) return;
    const command = Object.values(commands).find((each) => each.keys.includes(key) && applies(each));
    if (!command) return;
    event.preventDefault();
    // A key that is held down must not review one cell after another.
    if (command.repeats || !event.repeat) command.run(event);
  });

  const lines = (group) =>
    Object.values(group).map((each) => el("p", {}, el("span", {}, each.label), el("span", {}, keysOf(each))));
  fill(
    $("key-list"),
    Object.entries(groups).map(([heading, group]) => el("section", {}, el("h3", {}, heading), lines(group))),
  );

  return () => {
    for (const node of buttons) {
      node[node.closest("#actions") ? "hidden" : "disabled"] = !applies(commands[node.dataset.command]);
    }
    const hinted = Object.values(commands).filter((each) => each.hint && applies(each));
    fill(
      $("hints"),
      hinted.map((each) => el("span", {}, keysOf(each), " ", each.hint)),
    );
  };
}
