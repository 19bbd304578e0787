/** Builds elements. A string always becomes a text node, so nothing from a document is ever taken for markup. */

export const $ = (id) => document.getElementById(id);

/** Returns an element. A name that starts with "on" is a listener, and false or null leaves a thing out. */
export function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter((child) => child !== false && child != null && child !== ""));
  return node;
}

export const classes = (names) =>
  Object.keys(names)
    .filter((name) => names[name])
    .join(" ");

export const number = (count) => count.toLocaleString("en");

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Sets a user's words apart, so that their direction does not reorder the sentence around them. */
export const isolated = (words) => `\u2068${words}\u2069`;

export const note = (state, text, ...buttons) =>
  el("div", { class: "note", "data-state": state }, el("p", {}, text), buttons);

export const button = (label, onclick, attributes = {}) => el("button", { onclick, ...attributes }, label);

const banners = new Map();

/** Shows a message above the table, in place of the last one of that name. Without a text it removes that one. */
export function banner(name, state, text, ...buttons) {
  const old = banners.get(name);
  if (text && old?.firstChild.textContent === text) return;
  old?.remove();
  banners.delete(name);
  if (text) $("banners").append(banners.set(name, note(state, text, ...buttons)).get(name));
}

export const dismiss = (name) => button("Dismiss", () => banner(name), { class: "quiet" });
