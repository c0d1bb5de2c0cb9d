// Says what is not being saved, and names every decision and note that waits.

import { changeInWords, decisionInWords } from "./decisions.js";
import { $, button, count, element, fill, put } from "./dom.js";
import { handOver } from "./memory.js";
import { settle, waiting } from "./outbox.js";
import { state } from "./state.js";

const CONNECTION = {
  silent: "Nothing is being saved: hipposeg review does not answer. Keep this tab open. It goes on trying.",
  gone: "Nothing is being saved: hipposeg review has stopped, or the connection is lost. Keep this tab open. It goes on trying.",
  moved: "Nothing is being saved: hipposeg review has been started again, and has a new address.",
};

export function drawAlerts() {
  const isTroubled =
    state.connection !== "open" || waiting.some((item) => item.isLate || item.error || item.isInConflict);
  const named = isTroubled ? waiting : [];
  $("#alert").hidden = !isTroubled;
  put($("#alert > p"), { textContent: CONNECTION[state.connection] ?? "" });
  put($("#alert h2"), { textContent: named.length ? `${count(named.length, "change")} not yet saved` : "" });
  $("#moved").hidden = state.connection === "open" || state.connection === "silent";
  const key = named.map((item) => [item, item.isInConflict && state.scans[item.id].revision]);
  fill($("#alert ul"), key, () => named.map(waitingRow));
}

function waitingRow(item) {
  const scan = state.scans[item.id];
  const row = element("li", "", element("bdi", "", scan.scan), `: ${changeInWords(item.request)}`);
  if (item.error) row.append(element("small", "", item.error));
  if (item.isInConflict) {
    const answers = [
      button("Keep theirs", () => settle(item, false)),
      button("Replace it", () => settle(item, true)),
    ];
    row.append(
      element(
        "small",
        "",
        `Someone else has saved meanwhile: ${decisionInWords(scan.decision)}. `,
        ...answers,
      ),
    );
  }
  return row;
}

export function startAlerts() {
  const field = $("#moved input");
  field.addEventListener("input", () => field.setCustomValidity(""));
  $("#moved").addEventListener("submit", (event) => {
    event.preventDefault();
    if (handOver(field.value.trim())) return;
    field.setCustomValidity(
      "Paste the whole address that hipposeg review printed when it was started again.",
    );
    field.reportValidity();
  });
}
