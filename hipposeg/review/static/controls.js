// What each button and key does.

import { restoreNetworksMask, saveStrokes } from "./correcting.js";
import { decide, decideScan, keepOnly, undoDecision } from "./deciding.js";
import { isAsking, tell } from "./dialog.js";
import { $, $$, once } from "./dom.js";
import { showEditors } from "./editors.js";
import { goBack, step } from "./navigation.js";
import {
  chooseTool,
  isPainting,
  nudge,
  resetWindow,
  toggleCranium,
  toggleLayer,
  toggleWholeHead,
} from "./toolbar.js";
import { draft } from "./viewer/draft.js";
import { viewer } from "./viewer/viewer.js";

const FORM_CONTROLS = "input, select, textarea, button, summary";
const ZOOM_STEP = 1.3;

// The second click of a double click does not count for these.
const ONCE = {
  accept: () => decideScan("accept"),
  reject: () => decideScan("reject"),
  withdraw: () => decideScan(""),
  "take-back": undoDecision,
  save: saveStrokes,
  restore: restoreNetworksMask,
  editors: showEditors,
  help: () => tell("Keys and gestures", [$("#keys").content.cloneNode(true)]),
};
const BUTTONS = {
  previous: () => step(-1),
  next: () => step(1),
  outline: () => toggleLayer("outline"),
  neighbours: () => toggleLayer("neighbours"),
  cranium: toggleCranium,
  whole: toggleWholeHead,
  sweep: () => viewer.sweep(),
  "zoom-in": () => viewer.zoom(ZOOM_STEP),
  "zoom-out": () => viewer.zoom(1 / ZOOM_STEP),
  fit: () => viewer.fit(),
  "reset-window": resetWindow,
  undo: () => draft.undo(),
  redo: () => draft.redo(),
};
// Holding one of these down does not repeat it, so that no scan is decided unseen.
const KEYS = {
  a: ONCE.accept,
  r: ONCE.reject,
  u: ONCE.withdraw,
  j: () => keepOnly("left"),
  k: () => keepOnly("right"),
  n: () => $("#note").focus(),
  b: goBack,
  arrowleft: BUTTONS.previous,
  arrowright: BUTTONS.next,
  1: () => chooseTool("point"),
  2: () => chooseTool("pan"),
  4: () => chooseTool("brush"),
  e: () => chooseTool("eraser"),
  o: BUTTONS.outline,
  s: BUTTONS.outline,
  g: BUTTONS.neighbours,
  c: BUTTONS.cranium,
  w: BUTTONS.whole,
  v: () => viewer.enlargeNext(),
  f: BUTTONS.fit,
  " ": BUTTONS.sweep,
  "?": ONCE.help,
  "ctrl+s": ONCE.save,
};
const moreOrLess = (by) => () => (isPainting() ? nudge($("#size"), by) : nudge($("#brightness"), 2 * by));
const REPEATING_KEYS = {
  arrowup: () => viewer.step(1),
  arrowdown: () => viewer.step(-1),
  pageup: () => viewer.step(1),
  pagedown: () => viewer.step(-1),
  "+": moreOrLess(1),
  "=": moreOrLess(1),
  "-": moreOrLess(-1),
  z: BUTTONS["zoom-in"],
  x: BUTTONS["zoom-out"],
  "ctrl+z": BUTTONS.undo,
  "ctrl+shift+z": BUTTONS.redo,
  "ctrl+y": BUTTONS.redo,
};

function onKey(event) {
  if (event.altKey || event.isComposing || isAsking() || !event.key) return;
  if (event.target.matches(FORM_CONTROLS)) {
    const isDone =
      event.key === "Escape" || (event.key === "Enter" && event.target.matches("#filters input"));
    return void (isDone && event.target.blur());
  }
  const prefix = event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "";
  const key = prefix + event.key.toLowerCase();
  if (!(key in KEYS || key in REPEATING_KEYS)) return;
  event.preventDefault();
  // In the middle of a stroke, nothing may move the picture or change the scan under it.
  if (!draft.isInStroke) (REPEATING_KEYS[key] ?? (event.repeat ? null : KEYS[key]))?.();
}

// Keys are dead while a control has the focus, so one that the pointer worked gives it up. A menu does so
// only once the pointer has gone to the pictures, since its choices can be typed.
function keepKeysAlive() {
  addEventListener("mousedown", (event) => {
    if (!event.target.closest("button, summary") || event.target.closest("dialog")) return;
    event.preventDefault();
    if (event.detail < 2) document.activeElement.blur();
  });
  addEventListener(
    "pointerup",
    ({ target }) => target.matches?.("[type=range]") && setTimeout(() => target.blur()),
  );
  let clicked = null;
  addEventListener("pointerdown", ({ target }) => (clicked = target.closest("select")));
  addEventListener("keydown", () => (clicked = null));
  $("#planes").addEventListener("pointerenter", () => clicked?.blur());
}

export function startControls() {
  for (const [id, act] of Object.entries(ONCE)) $(`#${id}`).addEventListener("click", once(act));
  for (const [id, act] of Object.entries(BUTTONS)) $(`#${id}`).addEventListener("click", () => act());
  for (const control of $$("[data-choice]")) {
    const { side, choice } = control.dataset;
    control.addEventListener(
      "click",
      once(() => decide({ [side]: control.matches("[aria-pressed=true]") ? "" : choice })),
    );
  }
  addEventListener("keydown", onKey);
  keepKeysAlive();
}
