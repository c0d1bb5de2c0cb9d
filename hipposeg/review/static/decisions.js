// What a scan's decision amounts to, and the words for it.

import { wanted } from "./outbox.js";
import { SIDES } from "./state.js";

const DONE = { accept: "accepted", reject: "rejected", "": "withdrawn" };

export const measuredSides = (scan) => SIDES.filter((side) => scan.sides[side].mm3);

// A stale acceptance lapses, and a stale rejection stands.
export const inForce = ({ choice, stale }) => (stale && choice === "accept" ? "" : choice);

// The sides that still need a decision. One without a volume needs none, unless neither has a volume.
export function openSides(scan, decision = wanted(scan)) {
  const measured = measuredSides(scan);
  return (measured.length ? measured : SIDES).filter(
    (side) => !decision[side].choice || decision[side].stale,
  );
}

export const isOpen = (scan) => openSides(scan).length > 0;
export const isStale = (scan) => SIDES.some((side) => scan.decision[side].stale);
export const hasSide = (scan, choice) => SIDES.some((side) => inForce(scan.decision[side]) === choice);

// `choices` has a choice for each side that it names: "rejected", or "left accepted, right rejected".
export function inWords(choices) {
  if (choices.left !== undefined && choices.left === choices.right) return DONE[choices.left];
  const named = SIDES.filter((side) => side in choices);
  return named.map((side) => `${side} ${DONE[choices[side]]}`).join(", ");
}

export function decisionInWords(decision) {
  const made = SIDES.filter((side) => decision[side].choice).map((side) => [side, decision[side].choice]);
  return changeInWords({ choice: Object.fromEntries(made), note: decision.note || undefined });
}

export function changeInWords({ choice, note }) {
  const noted = note === undefined ? "" : note ? `note “${note}”` : "note removed";
  return [inWords(choice), noted].filter(Boolean).join("; ");
}
