// Decisions and notes on their way to the disk. Each waits here, and is sent again, until the server has it.

import { post, Unanswered } from "./server.js";
import { changed, SIDES, state } from "./state.js";

const RETRY_MS = 1000;
const LATE_MS = 2500;
const TAB = crypto.getRandomValues(new Uint32Array(2)).join("-");
let sent = 0;
let isSending = false;

// In the order made. Each has its scan's `id`, and the `request` for review/routes.py. It may also be late,
// have an `error`, or be in conflict with what someone else has saved.
export const waiting = [];

// A scan's decision as it will be once all that waits is saved.
export function wanted(scan) {
  let { decision } = scan;
  for (const { id, request } of waiting) {
    if (id !== scan.id) continue;
    decision = { ...decision, note: request.note ?? decision.note };
    for (const [side, choice] of Object.entries(request.choice)) decision[side] = { choice, stale: false };
  }
  return decision;
}

// What of a decision the reviewer has seen, and so may replace.
export function asSeen(decision) {
  const choices = SIDES.map((side) => [side, decision[side].choice]);
  return { seen_choice: Object.fromEntries(choices), seen_note: decision.note };
}

export function send(scan, request) {
  const item = { id: scan.id, request: { choice: {}, ...request } };
  waiting.push(item);
  setTimeout(() => {
    item.isLate = true;
    changed();
  }, LATE_MS);
  changed();
  deliver();
  return item;
}

// Ends a conflict, by replacing what is on the disk or by dropping this change. The scan's later ones go on.
export function settle(item, replaces) {
  if (replaces) Object.assign(item.request, asSeen(state.scans[item.id].decision));
  else remove(item);
  item.isInConflict = false;
  changed();
  deliver();
}

function remove(item) {
  if (waiting.includes(item)) waiting.splice(waiting.indexOf(item), 1);
}

// One scan's changes go in order, so none passes an earlier one of its scan that is held up.
async function deliver() {
  if (isSending) return;
  isSending = true;
  const failed = new Set();
  const isHeld = (item) =>
    failed.has(item.id) || waiting.some(({ id, isInConflict }) => id === item.id && isInConflict);
  for (let item; (item = waiting.find((one) => !isHeld(one))); changed()) {
    try {
      item.isSaved = await post(`scans/${item.id}`, { ...item.request, tab: TAB, count: ++sent });
      Object.assign(item, { isInConflict: !item.isSaved, error: null });
      if (!item.isSaved) continue;
      remove(item);
      state.isTableCurrent = false;
    } catch (error) {
      failed.add(item.id);
      item.isLate = true;
      if (error instanceof Unanswered) break;
      item.error = error.message;
    }
  }
  isSending = false;
  changed();
  if (failed.size) setTimeout(deliver, RETRY_MS);
}
