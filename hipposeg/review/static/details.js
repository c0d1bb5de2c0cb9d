// The panel beside the pictures: the current scan, and each side's verdict and decision.

import { canAccept, canReject, deciding, sidesToDecide } from "./deciding.js";
import { inWords } from "./decisions.js";
import { $, element, fill, press, put } from "./dom.js";
import { drawFindings } from "./findings.js";
import { waiting, wanted } from "./outbox.js";
import { SIDES, state } from "./state.js";
import { draft } from "./viewer/draft.js";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const signed = (number, digits) => `${number < 0 ? "−" : "+"}${Math.abs(number).toFixed(digits)}`;

export function drawDetails() {
  const scan = state.current;
  for (const part of ["#about", "#findings", "#links", "#decide"]) $(part).hidden = !scan;
  drawLastDecision();
  if (!scan) return;
  const place = state.listed.indexOf(scan);
  put($("#name"), { textContent: scan.scan });
  put($("#position"), {
    textContent: !state.hasAllScans
      ? ""
      : place < 0
        ? "not in this list"
        : `${place + 1} of ${state.listed.length}`,
  });
  $("#edited").hidden = !scan.is_edited;
  for (const side of SIDES) drawSide(scan, side);
  fill(
    $("#measures"),
    [scan.asymmetry, scan.icv_mm3, draft.isUnsaved && SIDES.map((side) => draft.mm3(side))],
    () => measures(scan),
  );
  put($("#account"), { textContent: accountInWords(scan.account) });
  $("#restore").hidden = !(scan.is_edited || scan.is_deleted || draft.isUnsaved);
  drawFindings(scan);
  drawChoices(scan);
}

function drawSide(scan, side) {
  const card = $(`.side.${side}`);
  const { status, mm3, included } = scan.sides[side];
  const { choice, stale } = wanted(scan)[side];
  const isWaiting = waiting.some(({ id, request }) => id === scan.id && side in request.choice);
  const gain = draft.gainMm3(side);
  put(card.querySelector(".pill"), { className: `pill ${status}`, textContent: status });
  const volume = gain ? draft.mm3(side) : mm3;
  put(card.querySelector(".volume"), { textContent: volume == null ? "no volume" : `${whole(volume)} mm³` });
  put(card.querySelector(".gain"), { textContent: gain ? signed(gain, 0) : "" });
  const done = inWords({ left: choice, right: choice });
  const because = stale ? `stale: ${done} before the mask changed` : choice ? done : "";
  const fate = isWaiting
    ? `${done} · unsaved`
    : [included ? "included" : "excluded", because].filter(Boolean).join(" · ");
  put(card.querySelector(".fate"), {
    textContent: fate,
    className: `fate ${isWaiting || stale ? "stale" : ""}`,
  });
  for (const control of card.querySelectorAll("[data-choice]")) {
    press(control, control.dataset.choice === choice && !stale);
    allow(control, control.dataset.choice === "accept" ? canAccept(side) : canReject());
  }
}

function measures(scan) {
  const [left, right] = SIDES.map((side) => draft.mm3(side));
  const live = left && right ? (2 * (left - right)) / (left + right) : null;
  const asymmetry = draft.isUnsaved ? live : scan.asymmetry;
  const measure = (name, value, title) =>
    Object.assign(element("span", "", `${name} `, element("b", "", value)), { title });
  return [
    asymmetry != null &&
      measure("asymmetry", `${signed(100 * asymmetry, 1)}%`, "Left less right, over their mean"),
    scan.icv_mm3 && measure("cranium", `${whole(scan.icv_mm3 / 1000)} ml`, "The intracranial volume"),
  ];
}

function accountInWords({ age_at_scan: age, sex, session, site, scanner, field_strength: tesla }) {
  const equipment = [scanner, tesla && `${tesla} T`].filter(Boolean).join(" ");
  const visit = session && `visit ${session.replace(/^(ses|visit)-/, "")}`;
  return [age >= 0 && `age ${Math.floor(age)}`, sex, visit, site, equipment].filter(Boolean).join(" · ");
}

// A button that is merely too soon does not look disabled, or it would blink at every decision.
function allow(control, isPossible) {
  put(control, { disabled: !isPossible, ariaDisabled: String(!isPossible || deciding.isTooSoon) });
}

function drawChoices(scan) {
  const sides = sidesToDecide(scan);
  const acceptable = sides.filter(canAccept);
  const only = (some) => (some.length === 1 ? ` ${some[0]}` : "");
  put($("#accept span"), { textContent: `Accept${only(acceptable)}` });
  put($("#reject span"), { textContent: `Reject${only(sides)}` });
  allow($("#accept"), acceptable.length > 0);
  allow($("#reject"), canReject());
  allow($("#withdraw"), canReject() && SIDES.some((side) => wanted(scan)[side].choice));
}

// It names its scan, so that "saved" is never taken to be about the one on screen.
function drawLastDecision() {
  const { scan, item } = deciding.last ?? {};
  const isThere = item && (item.isSaved || waiting.includes(item));
  $("#last").classList.toggle("empty", !isThere);
  if (!isThere) return;
  put($("#last bdi"), { textContent: scan.scan, title: scan.scan });
  put($("#last output"), { value: `${inWords(item.request.choice)}, ${item.isSaved ? "saved" : "saving…"}` });
}
