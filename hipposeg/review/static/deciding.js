// Turns the reviewer's keys and clicks into decisions, about the scan on screen and no other.

import { mayLeave } from "./correcting.js";
import { decisionInWords, inForce, inWords, isOpen, measuredSides, openSides } from "./decisions.js";
import { ask } from "./dialog.js";
import { go, goToUndecided } from "./navigation.js";
import { askWhy, endNote } from "./note.js";
import { asSeen, send, wanted } from "./outbox.js";
import { changed, onChange, SIDES, state } from "./state.js";
import { draft } from "./viewer/draft.js";

const GLANCE_MS = 350; // nobody judges a scan faster, so an earlier decision is a double click or a bouncing key
const decidedHere = new Map(); // by scan and side: the choice that this tab made

export const deciding = {
  isTooSoon: false,
  last: null, // the latest decision: its `scan`, its `item` in the outbox, and the choices `before` it
};

export const canReject = () => Boolean(state.shown);
export const canAccept = (side) =>
  Boolean(state.shown?.isVisible) && measuredSides(state.current).includes(side);

// The sides that Accept and Reject are about: the one that is left if the other is decided, or else both.
export function sidesToDecide(scan) {
  const open = openSides(scan);
  const isHalfDone = open.length === 1 && measuredSides(scan).length === 2;
  return isHalfDone ? open : SIDES;
}

export function decideScan(choice) {
  if (!state.shown) return;
  const sides = choice ? sidesToDecide(state.current) : SIDES;
  decide(Object.fromEntries(sides.map((side) => [side, choice])));
}

export function keepOnly(kept) {
  if (canAccept(kept)) decide({ left: "reject", right: "reject", [kept]: "accept" });
}

// `choices` has accept, reject or "", which withdraws, for each side that is to change.
export async function decide(asked) {
  const scan = state.current;
  if (!state.shown || deciding.isTooSoon) return;
  if (draft.isUnsaved && !(await maySettleStrokes(scan))) return;
  const choices = Object.fromEntries(
    Object.entries(asked).filter(([side, one]) => one !== "accept" || canAccept(side)),
  );
  const [before, digest] = [wanted(scan), state.shown?.digest];
  if (!Object.entries(choices).some(([side, choice]) => choice || before[side].choice)) return;
  if (!(await mayReplace(scan, before, choices)) || scan !== state.current || !state.shown) return;
  endNote();
  record(scan, choices, before, digest);
  const made = Object.values(choices);
  if (made.includes("reject")) askWhy(scan);
  if (made.some(Boolean) && !isOpen(scan)) goToUndecided();
}

function record(scan, choice, before, digest) {
  const item = send(scan, { ...asSeen(before), choice, mask_digest: digest });
  for (const side in choice) decidedHere.set(`${scan.id} ${side}`, choice[side]);
  deciding.last = { scan, item, before };
}

// If saving the strokes raises a doubt, the reviewer gets to read it before deciding.
async function maySettleStrokes(scan) {
  const known = scan.edit_doubts;
  return (await mayLeave()) && scan.edit_doubts.every((doubt) => known.includes(doubt));
}

async function mayReplace(scan, before, choices) {
  const isAnothers = (side) =>
    inForce(before[side]) && decidedHere.get(`${scan.id} ${side}`) !== before[side].choice;
  if (!Object.entries(choices).some(([side, choice]) => choice !== before[side].choice && isAnothers(side)))
    return true;
  return ask(
    "Replace this decision?",
    [
      `${scan.scan} was decided earlier, or by someone else: ${decisionInWords(before)}.`,
      `It would become: ${inWords(choices)}.`,
    ],
    [
      { label: "Keep it", value: false },
      { label: "Replace it", value: true, className: "danger" },
    ],
  );
}

// Goes back to the latest decision's scan, and puts back what held before.
export async function undoDecision() {
  const { scan, item, before } = deciding.last;
  if (scan !== state.current && !(await go(scan))) return;
  const choice = Object.fromEntries(
    Object.keys(item.request.choice).map((side) => [side, inForce(before[side])]),
  );
  send(scan, { seen_choice: item.request.choice, choice, mask_digest: item.request.mask_digest });
  deciding.last = null;
}

export function waitForGlances() {
  let [seen, timer] = [null, null];
  onChange(() => {
    if (state.shown === seen) return;
    [seen, deciding.isTooSoon] = [state.shown, true];
    clearTimeout(timer);
    timer = setTimeout(() => {
      deciding.isTooSoon = false;
      changed();
    }, GLANCE_MS);
  });
}
