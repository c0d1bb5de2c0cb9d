// The list of scans, and the progress above it. Only the rows in sight exist, so its length does not matter.

import { hasSide, inForce, isStale, openSides } from "./decisions.js";
import { $, count, element, fill, put } from "./dom.js";
import { go } from "./navigation.js";
import { waiting } from "./outbox.js";
import { shortName, SIDES, state } from "./state.js";

const ROW_PIXELS = 28;
const MARKS = { accept: "✓", reject: "✕", "": "·" };
const box = $("#list");
let scrolledFor = [];
let sight = { first: 0, rows: 0 }; // kept, since to ask the browser after each change of text forces a layout

function look() {
  sight = { first: Math.floor(box.scrollTop / ROW_PIXELS), rows: 2 + box.clientHeight / ROW_PIXELS };
  drawRows();
}

export function startList() {
  box.addEventListener("scroll", look);
  box.addEventListener("click", (event) => {
    const row = event.target.closest(".row");
    if (row) go(state.listed[row.dataset.place]);
  });
  new ResizeObserver(look).observe(box);
}

export function drawList() {
  const { listed, current } = state;
  if (scrolledFor[0] !== listed || scrolledFor[1] !== current) {
    scrolledFor = [listed, current];
    box.firstChild.style.height = `${listed.length * ROW_PIXELS}px`;
    const top = listed.indexOf(current) * ROW_PIXELS;
    if (top >= 0)
      box.scrollTop = Math.min(Math.max(box.scrollTop, top + 4 * ROW_PIXELS - box.clientHeight), top);
    look();
  }
  drawRows();
  fill($("#progress"), [state.revision, state.hasAllScans], progress);
  const { faults, problems, isTableCurrent } = state;
  fill($("#faults"), faults, () => faults.map((text) => element("p", "", text)));
  fill($("#problems ul"), problems, () => problems.map((text) => element("li", "", text)));
  $("#problems").hidden = !problems.length;
  put($("#problems summary"), { textContent: `${problems.length} to look into` });
  $("#table").hidden = faults.length > 0 || !state.hasAllScans || state.connection !== "open";
  put($("#table"), {
    textContent:
      isTableCurrent && !waiting.length ? "The table is up to date." : "The table follows shortly…",
  });
}

// It counts what is on the disk.
function progress() {
  const { scans } = state;
  if (!state.hasAllScans) return ["Reading the other scans…"];
  const decided = scans.filter((scan) => !openSides(scan, scan.decision).length);
  const rejected = decided.filter((scan) => hasSide(scan, "reject")).length;
  const stale = scans.filter(isStale).length;
  $("#bar .accept").style.width = `${(100 * (decided.length - rejected)) / scans.length}%`;
  $("#bar .reject").style.width = `${(100 * rejected) / scans.length}%`;
  return [
    `${decided.length} of ${scans.length} decided`,
    rejected && ` · ${count(rejected, "rejection")}`,
    stale && ` · ${stale} stale`,
  ];
}

// Rows are reused, since a click is lost if its row is replaced while the button is down.
function drawRows() {
  const { first } = sight;
  const inSight = state.listed.slice(first, first + sight.rows);
  const rows = box.firstChild;
  while (rows.children.length > inSight.length) rows.lastChild.remove();
  inSight.forEach((scan, n) => {
    const row = rows.children[n] ?? rows.appendChild(emptyRow());
    const [verdict, name, marks] = row.children;
    const isWaiting = waiting.some(({ id }) => id === scan.id);
    put(verdict, { className: `verdict ${scan.status}`, textContent: scan.status });
    put(name.firstChild, { textContent: shortName(scan) });
    fill(marks, [scan.id, scan.revision, isWaiting], () =>
      isWaiting ? [element("span", "waiting", "unsaved")] : marksOf(scan),
    );
    put(row, { title: scan.scan, ariaCurrent: String(scan === state.current) });
    row.style.top = `${(first + n) * ROW_PIXELS}px`;
    row.dataset.place = first + n;
  });
}

// One mark if both sides are decided alike, or else the left's and the right's.
function marksOf(scan) {
  const [left, right] = SIDES.map((side) => inForce(scan.decision[side]));
  const choices = left === right ? [left].filter(Boolean) : [left, right];
  return [
    isStale(scan) && element("span", "stale", "stale"),
    ...choices.map((one) => element("b", one, MARKS[one])),
  ];
}

function emptyRow() {
  const name = element("span", "name", element("bdi", ""));
  const row = element("div", "row", element("span", ""), name, element("span", "marks"));
  row.style.height = `${ROW_PIXELS}px`;
  return row;
}
