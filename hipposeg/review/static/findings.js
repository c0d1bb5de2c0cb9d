// The list of what the checks found in the current scan, and their figures.

import { $, button, capitalised, count, element, fill, put } from "./dom.js";
import { showPart } from "./navigation.js";
import { state } from "./state.js";
import { viewer } from "./viewer/viewer.js";

const QUALITY =
  "From 0 to 1: how sure and how steady the network was on the worse side, lowered by a poor fit to the " +
  "template. It orders this list, and is no measure of accuracy.";

export function drawFindings(scan) {
  const key = [scan.id, scan.findings, scan.quality];
  const faults = scan.findings.filter(({ status }) => status !== "ok").length;
  const passed = scan.status === "ok" ? "Every automatic check passed" : "No reason was stored";
  put($("#findings h3"), { textContent: faults ? count(faults, "finding") : passed });
  fill($("#findings ol"), key, () => {
    $("#findings").scrollTop = 0;
    const advised = new Set();
    return scan.findings.map((finding) => findingRow(finding, advised));
  });
  fill($("#figures dl"), key, () => [...scan.findings.flatMap(figuresOf), ...qualityOf(scan)]);
  $("#figures").hidden = !$("#figures dl").children.length;
}

export function startFindings() {
  $("#figures").addEventListener(
    "toggle",
    ({ target }) => target.open && target.scrollIntoView({ block: "nearest" }),
  );
}

// Advice that an earlier finding has given is left out.
function findingRow(finding, advised) {
  const [, what, advice] = finding.reason.match(/^(.*?\.(?= [A-Z])|.*)(.*)$/s);
  const words = [what, !advised.has(advice) && element("small", "", advice)];
  advised.add(advice);
  const mark = element("span", "dot");
  mark.title = finding.status === "ok" ? "a remark" : finding.status;
  const canShow = finding.place_mm || finding.side;
  const body = canShow ? button("", () => show(finding), "text") : element("div", "text");
  body.append(...words.filter(Boolean));
  if (canShow)
    body.append(
      element("span", "link", finding.place_mm ? "Go to the place" : `Look at the ${finding.side}`),
    );
  return element("li", finding.status, mark, body);
}

async function show({ place_mm: place, side }) {
  const scan = state.current;
  if (!viewer.block) return;
  if (!place) return viewer.lookAt(viewer.block.centres[side], false);
  if (!viewer.block.holds(viewer.block.voxelAt(place)) && state.part === "hippocampi") await showPart("head");
  if (scan === state.current && viewer.block) viewer.lookAt(viewer.block.voxelAt(place), true);
}

function figuresOf({ figures, cause, side }) {
  const title = capitalised(side ? `${side}: ${cause}` : cause);
  return figures ? [element("dt", "", title), element("dd", "", figures)] : [];
}

function qualityOf({ quality }) {
  return quality ? [element("dt", "", `Quality ${quality.toFixed(2)}`), element("dd", "", QUALITY)] : [];
}
