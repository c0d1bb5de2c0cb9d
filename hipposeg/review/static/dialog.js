// Questions that must be answered before anything else happens.

import { $, button, element } from "./dom.js";

// Gives the `value` of the chosen answer. The first answer is the harmless one: Enter and Esc both give it.
export function ask(title, content, answers) {
  const box = element("dialog", "");
  const offered = answers.filter(Boolean);
  let chosen = offered[0].value;
  const buttons = offered.map(({ label, value, className }) => {
    const choose = () => {
      chosen = value;
      box.close();
    };
    return button(label, choose, className);
  });
  const parts = content.filter(Boolean).map((part) => (part instanceof Node ? part : element("p", "", part)));
  box.append(element("h2", "", title), ...parts, element("div", "answers", ...buttons));
  box.setAttribute("aria-label", title);
  buttons[0].autofocus = true;
  document.body.appendChild(box).showModal();
  return new Promise((resolve) => {
    box.addEventListener("close", () => {
      box.remove();
      resolve(chosen);
    });
  });
}

export const tell = (title, content) => ask(title, content, [{ label: "Close" }]);
export const isAsking = () => Boolean($("dialog"));
