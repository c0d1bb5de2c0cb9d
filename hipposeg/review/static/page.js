// The review page: which scan is on show, the filters, and what each key does.

import { Decisions } from "./decisions.js";
import { element, List } from "./list.js";
import { blockOf, get } from "./server.js";
import { Viewer } from "./viewer.js";

const PREPARED_AHEAD = 3;
const CATCH_UP_MS = 5000;
const LABELS = { accept: "accepted", reject: "rejected" };

const $ = (selector) => document.querySelector(selector);
const viewer = new Viewer();
const decisions = new Decisions();
const list = new List((scan) => decisions.stateOf(scan), go);
const isOpen = (scan) => !(decisions.stateOf(scan) in LABELS);
const canAccept = (scan) => Boolean(scan.mask_digest) && !scan.problem;

let scans = []; // all of them, worst first
let listed = []; // those that passed the filters when they were set; deciding removes none
let current = null; // null past the end of the list
let onScreen = null; // the digest of the mask that is drawn, as { digest }; null while it loads
let wholeHead = false;
let failedSave = null; // the alert about this scan stays until it has been saved
let visit = 0; // counts calls of `go`, so that a late answer for an earlier scan is dropped

function complain(message) {
  Object.assign($("#alert"), { textContent: message, hidden: !message });
}

async function go(scan) {
  saveNote();
  const thisVisit = ++visit;
  current = scan ?? null;
  onScreen = null;
  history.replaceState(null, "", current ? `#${current.id}` : "#");
  $("#note").value = $("#note").defaultValue = current ? decisions.of(current).note : "";
  $("#stage").ariaBusy = true;
  list.show(listed, current);
  describe();
  viewer.show(null);
  showInstead(current ? "" : closingWords());
  if (current) {
    const block = await blockOf(current, wholeHead).catch((error) => error);
    if (thisVisit !== visit) return;
    if (block instanceof Error) showInstead(block.message, `scans/${current.id}/picture`);
    else viewer.show(block);
    onScreen = { digest: block instanceof Error ? current.mask_digest : block.mask_digest };
    checkMask().catch(() => {}); // catchUp reports a server that has gone
    prepareAhead(thisVisit);
  }
  $("#stage").ariaBusy = false;
  describe();
}

async function prepareAhead(thisVisit) {
  const place = listed.indexOf(current);
  for (const scan of listed.slice(place + 1, place + 1 + PREPARED_AHEAD)) {
    if (thisVisit === visit) await blockOf(scan, wholeHead).catch(() => {});
  }
}

// Shows the scan again if its mask has been corrected in an editor.
async function checkMask() {
  const scan = current;
  if (!scan) return;
  const before = scan.mask_digest;
  Object.assign(scan, await get(`scans/${scan.id}`));
  if (scan.mask_digest === before) return;
  await decisions.load();
  if (scan === current) await go(scan);
}

function showInstead(message, picture) {
  $("#planes").hidden = Boolean(message);
  $("#instead").hidden = !message;
  $("#instead p").textContent = message;
  $("#instead img").hidden = true;
  if (picture) $("#instead img").src = picture;
}

function closingWords() {
  const open = scans.filter(isOpen).length;
  if (!listed.length) return "No scan passes these filters.";
  if (open) return `That is the end of this list. ${open} of the cohort's ${scans.length} are still to decide.`;
  return "Every scan has a decision. Stop hipposeg review with Ctrl-C; the table is then up to date.";
}

function describe() {
  const counts = { accept: 0, reject: 0, stale: 0, "": 0 };
  for (const scan of scans) counts[decisions.stateOf(scan)] += 1;
  for (const choice in LABELS) $(`#bar .${choice}`).style.width = `${(100 * counts[choice]) / scans.length}%`;
  $("#progress").textContent =
    `${counts.accept + counts.reject} of ${scans.length} decided · ${counts.reject} rejected` +
    (counts.stale ? ` · ${counts.stale} stale` : "");
  $("#problems").hidden = !decisions.problems.length;
  $("#problems summary").textContent = `${decisions.problems.length} to look into`;
  $("#problems ul").replaceChildren(...decisions.problems.map((text) => element("li", "", text)));
  list.draw();

  $("header").hidden = $("#note").disabled = $("#skip").disabled = !current;
  $("#reject").disabled = !onScreen;
  $("#accept").disabled = !onScreen || !canAccept(current);
  if (!current) return;
  const { choice, note, stale } = decisions.of(current);
  Object.assign($("#verdict"), { className: `pill ${current.status}`, textContent: current.status });
  Object.assign($("#decision"), {
    className: `pill ${decisions.stateOf(current)}`,
    textContent: stale ? `stale: ${LABELS[choice]} before the mask changed` : (LABELS[choice] ?? ""),
  });
  Object.assign($("#reasons"), {
    className: current.status,
    textContent: current.message || "Every automatic check passed.",
  });
  $("#name").textContent = current.scan;
  $("#edited").hidden = !current.edited;
  $("#position").textContent = `${listed.indexOf(current) + 1} of ${listed.length}`;
  $("#facts").replaceChildren(...facts(current));
  if (document.activeElement !== $("#note")) $("#note").value = $("#note").defaultValue = note;
}

function facts(scan) {
  const fact = (name, value) => element("span", name, `${name} `, element("b", "", value));
  if (!scan.mask_digest) return ["No mask was written."];
  const found = ["left", "right"].map((side) => {
    const mm3 = scan[`${side}_mm3`];
    return fact(side, mm3 == null ? "no volume" : `${Math.round(mm3)} mm³`);
  });
  if (scan.asymmetry != null) found.push(fact("asymmetry", `${(100 * scan.asymmetry).toFixed(1)}%`));
  return [...found, fact("quality", scan.quality.toFixed(2))];
}

async function save(scan, change) {
  const saving = decisions.save(scan, onScreen?.digest ?? null, change);
  $("#saved").value = "saving…";
  describe();
  try {
    await saving;
    if (!decisions.unsaved) $("#saved").value = "saved";
    if (scan === failedSave) complain((failedSave = null));
  } catch (error) {
    $("#saved").value = "";
    complain(`Not saved for ${scan.scan}: ${error.message}`);
    if (!failedSave && scan !== current && listed.includes(scan)) go(scan);
    failedSave = scan;
    describe();
  }
}

function saveNote() {
  const { value, defaultValue } = $("#note");
  if (!current || value === defaultValue) return;
  $("#note").defaultValue = value;
  save(current, { note: value.trim() });
}

// Nothing is decided about a scan that has not yet been drawn.
function decide(choice) {
  if (!onScreen || (choice === "accept" && !canAccept(current))) return;
  saveNote();
  save(current, { choice });
  if (choice) step(1);
}

function step(by) {
  const place = (current ? listed.indexOf(current) : listed.length) + by;
  if (place >= 0 && place <= listed.length) go(listed[place]);
}

function applyFilters() {
  const { verdict, decision, words } = Object.fromEntries(new FormData($("#filters")));
  const textOf = (scan) => `${scan.scan} ${scan.message} ${decisions.of(scan).note}`.toLowerCase();
  listed = scans.filter(
    (scan) =>
      (!verdict || scan.status === verdict) &&
      (!decision || (decision === "open" ? isOpen(scan) : decisions.stateOf(scan) === decision)) &&
      textOf(scan).includes(words.trim().toLowerCase()),
  );
  go(listed.includes(current) ? current : (listed.find(isOpen) ?? listed[0]));
}

async function catchUp() {
  if (document.hidden) return;
  try {
    await Promise.all([decisions.load(), checkMask()]);
    if (!failedSave) complain("");
  } catch (error) {
    if (!failedSave) complain(error.message);
  }
  describe();
}

function brighten(factor) {
  viewer.brightness *= factor;
  viewer.draw();
}

const BUTTONS = {
  accept: () => decide("accept"),
  reject: () => decide("reject"),
  back: () => step(-1),
  skip: () => step(1),
  sweep: () => viewer.sweep(),
  help: () => $("dialog").showModal(),
  outline: () => {
    $("#outline").ariaPressed = viewer.outline = !viewer.outline;
    viewer.draw();
  },
  whole: () => {
    $("#whole").ariaPressed = wholeHead = !wholeHead;
    go(current);
  },
};
// Holding one of these down does not repeat it, so that no scan is decided unseen.
const KEYS = {
  a: BUTTONS.accept,
  r: BUTTONS.reject,
  b: BUTTONS.back,
  arrowleft: BUTTONS.back,
  backspace: BUTTONS.back,
  arrowright: BUTTONS.skip,
  o: BUTTONS.outline,
  w: BUTTONS.whole,
  " ": BUTTONS.sweep,
  "?": BUTTONS.help,
  u: () => decide(""),
  n: () => $("#note").focus(),
};
const REPEATING_KEYS = {
  arrowup: () => viewer.step(1),
  arrowdown: () => viewer.step(-1),
  "+": () => brighten(1.1),
  "=": () => brighten(1.1),
  "-": () => brighten(1 / 1.1),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("dialog").open) return;
  if (event.target.matches("select, input:not([type=range])")) {
    if (key === "enter" || key === "escape") event.target.blur();
  } else if (key in KEYS || key in REPEATING_KEYS) {
    event.preventDefault();
    (REPEATING_KEYS[key] ?? (event.repeat ? null : KEYS[key]))?.();
  }
}

async function start() {
  const [cohort] = await Promise.all([get("scans"), decisions.load().catch((e) => complain(e.message))]);
  scans = cohort.scans;
  $("#folder").textContent = $("#folder").title = cohort.folder;
  current = scans[location.hash.slice(1)] ?? null;
  for (const [id, act] of Object.entries(BUTTONS)) $(`#${id}`).addEventListener("click", act);
  // A button that kept the focus after a click might be pressed again by Space.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
  $("#instead img").addEventListener("load", (event) => (event.target.hidden = !current));
  $("#note").addEventListener("blur", saveNote);
  $("#filters").addEventListener("submit", (event) => event.preventDefault());
  $("#filters").addEventListener("input", (event) => {
    if (event.target.matches("select")) event.target.blur(); // so that A and R decide again
    applyFilters();
  });
  addEventListener("keydown", onKey);
  addEventListener("focus", catchUp);
  addEventListener("beforeunload", (event) => {
    saveNote();
    if (decisions.unsaved > 1) event.preventDefault(); // one is on its way, but the rest would be lost
  });
  setInterval(catchUp, CATCH_UP_MS);
  applyFilters();
}

start().catch((error) => complain(error.message));
