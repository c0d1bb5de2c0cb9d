// Small helpers for the document. Users' text only ever enters it as text.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

// A double click's second half is passed over, since the first may have put another thing under the pointer.
export const once = (act) => (event) => void (event.detail < 2 && act(event));

export function button(label, act, className = "") {
  return Object.assign(element("button", className, label), { type: "button", onclick: once(act) });
}

// Sets only the properties that differ, which spares the browser a new layout and keeps a selection of text.
export function put(node, properties) {
  for (const [name, value] of Object.entries(properties)) if (node[name] !== value) node[name] = value;
}

export const press = (node, isPressed) => put(node, { ariaPressed: String(Boolean(isPressed)) });

const drawnFrom = new WeakMap();

// Fills a box afresh only when `key` changes, since a click is lost if its target is replaced under it.
export function fill(box, key, children) {
  const text = JSON.stringify(key);
  if (drawnFrom.get(box) === text) return;
  drawnFrom.set(box, text);
  box.replaceChildren(...children().filter(Boolean));
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
