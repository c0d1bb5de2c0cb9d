// The note's field. It is about the scan on show, but stays with its scan for as long as it has the focus.
// So a reason can be typed after a rejection has moved on, and no letter of it is taken for a key.

import { $, put } from "./dom.js";
import { send, wanted } from "./outbox.js";
import { changed, shortName, state } from "./state.js";

const field = $("#note");
let filled = { scan: null, note: "" }; // whose note the field was filled with, and that note
let isAskingWhy = false;
let isKeyStillDown = false; // the one that rejected the scan

const hasFocus = () => document.activeElement === field;
const onOneLine = (note) => note.replace(/\s*[\r\n]\s*/g, " "); // a spreadsheet's cell may have several

function fillWith(scan) {
  filled = { scan, note: scan ? wanted(scan).note : "" };
  put(field, { value: onOneLine(filled.note) });
}

export function saveNote() {
  const { scan, note: seen } = filled;
  if (!scan || field.value === onOneLine(seen)) return;
  filled.note = field.value;
  send(scan, { note: field.value.trim(), seen_note: seen, mask_digest: scan.mask_digest });
}

export function endNote() {
  saveNote();
  field.blur();
}

export function askWhy(scan) {
  fillWith(scan);
  field.focus();
  isAskingWhy = isKeyStillDown = true;
}

export function drawNote() {
  if (!hasFocus()) {
    isAskingWhy = false;
    fillWith(state.current);
  }
  const { scan } = filled;
  $("#noting").hidden = !scan;
  if (!scan) return;
  $("#noting").classList.toggle("asking", isAskingWhy);
  put($("#noting b"), { textContent: isAskingWhy ? "Why you rejected" : "Note on" });
  put($("#noting bdi"), { textContent: shortName(scan), title: scan.scan });
  put(field, { placeholder: isAskingWhy ? "Say why, or just press Enter" : "Write one (N)" });
}

export function startNote() {
  // A click on a decision's button ends the note only if it decides something, which a second click does not.
  const keepFocus = (event) => {
    const mayBeSecond = event.detail > 1 || event.target.closest("#decide, #sides");
    if (!hasFocus() || event.target === field || !mayBeSecond) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("mousedown", keepFocus, { capture: true });
  field.addEventListener("blur", () => {
    saveNote();
    changed();
  });
  field.addEventListener("keydown", (event) => {
    isKeyStillDown &&= event.repeat;
    if (isKeyStillDown) event.preventDefault();
    else if (event.key === "Enter" && !event.isComposing) field.blur();
  });
}
