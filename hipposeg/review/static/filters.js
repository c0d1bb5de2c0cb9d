// Narrows the list of scans.

import { hasSide, isOpen, isStale } from "./decisions.js";
import { $ } from "./dom.js";
import { go } from "./navigation.js";
import { wanted } from "./outbox.js";
import { changed, SIDES, state } from "./state.js";
import { draft } from "./viewer/draft.js";

const form = $("#filters");
const KINDS = {
  "": () => true,
  open: isOpen,
  accept: (scan) => hasSide(scan, "accept"),
  reject: (scan) => hasSide(scan, "reject"),
  stale: isStale,
  edited: (scan) => scan.is_edited,
  excluded: (scan) => SIDES.some((side) => !scan.sides[side].included),
};

export const filterValues = () => Object.fromEntries(new FormData(form));

function textOf(scan) {
  return [
    scan.scan,
    wanted(scan).note,
    ...scan.findings.flatMap(({ reason, cause }) => [reason, cause]),
  ].join(" ");
}

// Shows the scan that is `preferred` if it passes, or else the first that is undecided.
export function applyFilters(preferred) {
  const { verdict, decision, words } = filterValues();
  const sought = words.trim().toLowerCase();
  state.listed = state.scans.filter(
    (scan) =>
      (!verdict || scan.status === verdict) &&
      KINDS[decision](scan) &&
      (!sought || textOf(scan).toLowerCase().includes(sought)),
  );
  state.listed.sort((one, other) => one.rank - other.rank);
  changed();
  if (!draft.isUnsaved)
    go(state.listed.includes(preferred) ? preferred : (state.listed.find(isOpen) ?? state.listed[0]));
}

// After a reload, the `scan` that was on show stays, though deciding may have taken it out of the filter.
export function startFilters(values, scan) {
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => applyFilters(state.current));
  applyFilters(scan);
  if (scan) go(scan, true);
}
