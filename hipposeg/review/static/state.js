// What the whole page shares. Whoever changes it calls `changed`, and the text on screen follows.

export const SIDES = ["left", "right"];

export const state = {
  folder: "",
  labels: [], // each structure's name, side, number and colour
  scans: [], // by their id, as review/facts.py describes them
  hasAllScans: false,
  listed: [], // worst first, those that passed the filters when they were set; deciding removes none
  current: null, // null past the end of the list
  // What is on screen for the current scan, once it has loaded: the `digest` of its mask, and whether that
  // `isVisible`, which it is not where only a message could be shown.
  shown: null,
  part: "hippocampi", // or "head", or "cranium"
  connection: "open", // or "silent", "gone", or "moved" to another address
  problems: [], // about the rows of review.csv
  faults: [], // files that cannot be read or written
  isTableCurrent: true,
  revision: 0, // rises whenever a scan's facts do
};

const listeners = [];
let isDue = false;

export function onChange(listener) {
  listeners.push(listener);
}

export function changed() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    for (const listener of listeners) listener();
  });
}

// An answer can overtake an older one, so only newer facts count.
export function takeIn(facts) {
  const scan = (state.scans[facts.id] ??= { revision: -Infinity });
  if (facts.revision <= scan.revision) return;
  Object.assign(scan, facts);
  state.revision += 1;
  changed();
}

export const shortName = (scan) => scan.scan.replace(/(_T1w)?\.nii(\.gz)?$/, "");
export const labelOf = (side) =>
  state.labels.find((label) => label.name === "hippocampus" && label.side === side);
export const colourOf = (label) => `rgb(${label.colour.join(" ")})`;
