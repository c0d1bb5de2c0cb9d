// Carries the tab's place and its unsaved work over a reload, or to the address of a restarted server.
// A restart numbers the scans afresh, so here they go by name.

import { filterValues, startFilters } from "./filters.js";
import { saveNote } from "./note.js";
import { send, waiting } from "./outbox.js";
import { state } from "./state.js";
import { draft } from "./viewer/draft.js";

const OWN_ADDRESS = /^http:\/\/(127\.0\.0\.1|localhost|\[::1\]):\d+\/[\w-]+\/$/;
const HANDED_OVER = "#carried=";

function packed() {
  saveNote();
  return {
    folder: state.folder,
    filters: filterValues(),
    current: state.current?.scan,
    waiting: waiting.map(({ id, request }) => ({ scan: state.scans[id].scan, request })),
    strokes: draft.isUnsaved ? draft.packed() : null,
  };
}

// Opens the new address in another tab, so this one still has the work if that goes wrong.
// Gives false if the address is not one that hipposeg review prints, since the work names people's scans.
export function handOver(address) {
  if (!OWN_ADDRESS.test(address) || address === location.href) return false;
  open(address + HANDED_OVER + encodeURIComponent(JSON.stringify(packed())), "_blank", "noopener");
  return true;
}

export const hasMemory = () =>
  location.hash.startsWith(HANDED_OVER) || sessionStorage.getItem(state.folder) !== null;

function unpacked() {
  const isHanded = location.hash.startsWith(HANDED_OVER);
  const text = isHanded
    ? decodeURIComponent(location.hash.slice(HANDED_OVER.length))
    : sessionStorage.getItem(state.folder);
  const found = JSON.parse(text ?? "{}");
  sessionStorage.removeItem(state.folder);
  history.replaceState(null, "", location.pathname);
  return found;
}

// Starts the page where it was. Gives what could not be taken over, as it is about other scans.
export function resume() {
  const found = unpacked();
  const byName = new Map(found.folder === state.folder ? state.scans.map((scan) => [scan.scan, scan]) : []);
  const strays = [];
  for (const item of found.waiting ?? []) {
    if (byName.has(item.scan)) send(byName.get(item.scan), item.request);
    else strays.push(item);
  }
  startFilters(found.filters ?? {}, byName.get(found.current));
  if (found.strokes && byName.has(found.current)) draft.unpack(found.strokes);
  else if (found.strokes) strays.push({ scan: found.current });

  addEventListener("pagehide", () => sessionStorage.setItem(state.folder, JSON.stringify(packed())));
  addEventListener("beforeunload", (event) => {
    saveNote();
    if (waiting.length || draft.isUnsaved) event.preventDefault();
  });
  return strays;
}
