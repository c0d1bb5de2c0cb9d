// The review page: starts each of its parts.

import { drawAlerts, startAlerts } from "./alerts.js";
import { startControls } from "./controls.js";
import { mayLeave } from "./correcting.js";
import { waitForGlances } from "./deciding.js";
import { changeInWords } from "./decisions.js";
import { drawDetails } from "./details.js";
import { tell } from "./dialog.js";
import { $ } from "./dom.js";
import { applyFilters } from "./filters.js";
import { startFindings } from "./findings.js";
import { drawList, startList } from "./list.js";
import { hasMemory, resume } from "./memory.js";
import { askBeforeLeavingStrokes } from "./navigation.js";
import { drawNote, startNote } from "./note.js";
import { follow, lookAgain, openCohort } from "./server.js";
import { colourOf, labelOf, onChange, SIDES, state } from "./state.js";
import { drawToolbar, startToolbar } from "./toolbar.js";
import { startGestures } from "./viewer/gestures.js";

async function start() {
  await openCohort();
  const following = follow();
  if (hasMemory()) await following; // which may be about any scan
  $("#folder bdi").textContent = $("#folder").title = state.folder;
  for (const side of SIDES) document.body.style.setProperty(`--${side}`, colourOf(labelOf(side)));
  for (const part of [
    startAlerts,
    startControls,
    startFindings,
    startGestures,
    startList,
    startNote,
    startToolbar,
    waitForGlances,
  ])
    part();
  for (const draw of [drawAlerts, drawDetails, drawList, drawNote, drawToolbar]) onChange(draw);
  askBeforeLeavingStrokes(mayLeave);
  addEventListener("focus", () => state.current && lookAgain(state.current)); // back from an editor
  const strays = resume().map(
    ({ scan, request }) => `${scan}: ${request ? changeInWords(request) : "strokes"}`,
  );
  document.body.classList.remove("starting");
  if (strays.length) tell("Not saved, since this cohort lacks these scans", strays);
  if (!state.hasAllScans) await following.then(() => applyFilters(state.current));
}

start().catch((error) => tell("The cohort cannot be loaded", [error.message, "Load the page again."]));
