// Which scan is on show: going from one to another, and loading its voxels.

import { blockOf } from "./blocks.js";
import { isOpen } from "./decisions.js";
import { $, count, put } from "./dom.js";
import { waiting } from "./outbox.js";
import { lookAgain, Unanswered } from "./server.js";
import { changed, onChange, state } from "./state.js";
import { draft } from "./viewer/draft.js";
import { viewer } from "./viewer/viewer.js";

const PREPARED_AHEAD = 3;
const RETRY_MS = 1000;
const trail = []; // the scans seen before, with the latest last
let mayLeave = async () => true;
let loads = 0; // counts calls of `load`, so that a late answer for an earlier scan is dropped
let loadedFor = null; // the digest that the current scan had when it was last loaded
let fault = ""; // why the current scan's slices cannot be shown

export const askBeforeLeavingStrokes = (question) => (mayLeave = question);

// Gives false if the reviewer chose to stay. No scan, as null, is the end of the list.
export async function go(scan, isBack = false) {
  if (scan && scan === state.current) return true;
  if (draft.isUnsaved && !(await mayLeave())) return false;
  if (state.current && !isBack) trail.push(state.current);
  state.current = scan ?? null;
  draft.clear();
  viewer.show(null);
  load();
  return true;
}

export function step(by) {
  const place = (state.current ? state.listed.indexOf(state.current) : state.listed.length) + by;
  if (place >= 0 && place <= state.listed.length) go(state.listed[place]);
}

export async function goBack() {
  if (!trail.length) step(-1);
  else if (await go(trail.at(-1), true)) trail.pop();
}

export const goToUndecided = () => go(undecidedAhead(1)[0]);

// Past the list's end, the search goes on from its start.
function undecidedAhead(most) {
  const { listed, current } = state;
  const [place, found] = [listed.indexOf(current), []];
  for (let n = 1; n <= listed.length && found.length < most; n++) {
    const scan = listed[(place + n) % listed.length];
    if (scan !== current && isOpen(scan)) found.push(scan);
  }
  return found;
}

export function showPart(part) {
  state.part = part;
  return load();
}

// Fetches the current scan's voxels. If it is on screen already, the view stays where it is.
export async function load() {
  const [thisLoad, scan, part] = [++loads, state.current, state.part];
  const isWanted = () => thisLoad === loads;
  [state.shown, loadedFor, fault] = [null, scan?.mask_digest, ""];
  $("#instead img").hidden = true;
  changed();
  if (!scan) return;
  const block = await blockOf(scan, part, isWanted).catch((error) => error);
  if (!isWanted()) return;
  if (block instanceof Unanswered) return void setTimeout(() => isWanted() && load(), RETRY_MS);
  if (block instanceof Error) {
    await showStoredPicture(scan, block.message, isWanted);
  } else {
    draft.layOn(block);
    viewer.show(block);
    state.shown = { digest: block.mask_digest, isVisible: true };
  }
  changed();
  lookAgain(scan);
  prepareAhead(isWanted);
}

async function showStoredPicture(scan, why, isWanted) {
  const [picture, digest] = [$("#instead img"), scan.mask_digest];
  picture.src = `scans/${scan.id}/picture`;
  const isVisible = await picture.decode().then(
    () => true,
    () => false,
  );
  if (!isWanted()) return;
  viewer.show(null);
  [picture.hidden, fault, state.shown] = [!isVisible, why, { digest, isVisible }];
}

async function prepareAhead(isWanted) {
  const next = state.listed[state.listed.indexOf(state.current) + 1];
  const [first, ...later] = undecidedAhead(state.part === "hippocampi" ? PREPARED_AHEAD : 1);
  for (const scan of new Set([first, next, ...later])) {
    if (scan && isWanted()) await blockOf(scan, state.part, isWanted).catch(() => {});
  }
}

function closingWords() {
  const open = state.scans.filter(isOpen).length;
  if (!state.hasAllScans) return "Reading the other scans…";
  if (!state.listed.length) return "No scan passes these filters.";
  if (open) return `That is the end of this list. The cohort has ${count(open, "scan")} still to decide.`;
  if (waiting.length) return "Every scan has a decision, but not all are saved yet.";
  return "Every scan has a decision, and all are saved. You can stop hipposeg review with Ctrl-C.";
}

onChange(() => {
  const { current, shown } = state;
  // Unsaved strokes stay on the mask that they were painted on, until the reviewer saves and chooses.
  const hasMovedOn = shown && current.mask_digest !== shown.digest && current.mask_digest !== loadedFor;
  if (hasMovedOn && !draft.isUnsaved && !draft.isBusy) load();
  const message = current ? fault : closingWords();
  $("#stage").setAttribute("aria-busy", !loads || Boolean(current && !state.shown));
  $("#viewer").hidden = Boolean(message);
  $("#instead").hidden = !message;
  put($("#instead p"), { textContent: message });
});
