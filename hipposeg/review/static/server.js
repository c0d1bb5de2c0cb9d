// Talks to review/routes.py. Paths are relative, so each carries the page's token.

import { changed, state, takeIn } from "./state.js";

const POLL_MS = 1000;
const SILENT_AFTER_MS = 2500;
const GIVE_UP_MS = { quick: 20_000, slow: 180_000 };
let since = 0; // the latest revision of which the page has all the news

// No answer came, so the same request may work later.
export class Unanswered extends Error {
  message = "hipposeg review does not answer.";
}

function setConnection(connection) {
  if (state.connection === connection) return;
  state.connection = connection;
  changed();
}

// Gives the response's `headers` and `bytes`. A refusal is thrown, in the server's words.
export async function ask(path, { isSlow = false, ...options } = {}) {
  let response, bytes;
  try {
    response = await fetch(path, {
      ...options,
      signal: AbortSignal.timeout(GIVE_UP_MS[isSlow ? "slow" : "quick"]),
    });
    bytes = await response.arrayBuffer();
  } catch (error) {
    if (error.name !== "TimeoutError") setConnection("gone");
    throw new Unanswered();
  }
  setConnection(response.status === 403 ? "moved" : "open");
  if (response.status === 403) throw new Unanswered();
  if (!response.ok) throw new Error(parsed(bytes).error);
  return { headers: response.headers, bytes };
}

const parsed = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

export async function get(path, options) {
  return parsed((await ask(path, options)).bytes);
}

// Sends a change of one scan. Gives false if nothing was written, since the disk held something unseen.
export async function post(path, content, options) {
  const headers = { "Content-Type": "application/json" };
  const { scan, conflict } = await get(path, {
    ...options,
    method: "POST",
    headers,
    body: JSON.stringify(content),
  });
  takeIn(scan);
  return !conflict;
}

// Has the server look at a scan's mask at once, rather than on its next round.
export function lookAgain(scan) {
  get(`scans/${scan.id}`, { isSlow: true }).then(takeIn, () => {}); // `follow` reports a server that has gone
}

// Of a large cohort, this may give only the first few scans.
export async function openCohort() {
  const opening = await get("opening", { isSlow: true });
  Object.assign(state, { folder: opening.folder, labels: opening.labels, hasAllScans: opening.are_all });
  since = note(opening);
}

// Loads any other scans, and from then on takes in what editors, spreadsheets and other tabs do to them.
export async function follow() {
  if (!state.hasAllScans) since = note(await get("scans", { isSlow: true }));
  state.hasAllScans = true;
  changed();
  async function poll() {
    const alarm = setTimeout(() => state.connection === "open" && setConnection("silent"), SILENT_AFTER_MS);
    const news = await get(`news/${since}`).catch(() => null);
    clearTimeout(alarm);
    if (news) since = note(news);
    setTimeout(poll, POLL_MS);
  }
  setTimeout(poll, POLL_MS);
}

function note(news) {
  news.scans.forEach(takeIn);
  const files = { problems: news.problems, faults: news.faults, isTableCurrent: news.is_table_current };
  if (Object.keys(files).some((name) => String(files[name]) !== String(state[name]))) changed();
  Object.assign(state, files);
  return news.revision;
}
