// The page's copy of review.csv. A change shows at once, and is taken back if it cannot be saved.

import { get, post } from "./server.js";

const NONE = { choice: "", note: "", stale: false };

export class Decisions {
  problems = [];
  unsaved = 0;
  #saved = {}; // by the scan's id, as the server last gave them
  #changed = {}; // what this page has changed since
  #queue = Promise.resolve(); // saves go one at a time, so they land in the order they were made
  #changes = 0;

  of(scan) {
    return this.#changed[scan.id] ?? this.#saved[scan.id] ?? NONE;
  }

  // accept, reject, stale, or "" if there is no decision.
  stateOf(scan) {
    const { choice, stale } = this.of(scan);
    return stale ? "stale" : choice;
  }

  // Takes in what other tabs and spreadsheets have saved, unless that may be older than our own.
  async load() {
    if (this.unsaved) return;
    const changes = this.#changes;
    const { decisions, problems } = await get("decisions");
    if (changes === this.#changes) [this.#saved, this.#changed, this.problems] = [decisions, {}, problems];
  }

  // `change` has a `choice`, a `note` or both; `maskDigest` names the mask that was on the screen.
  async save(scan, maskDigest, change) {
    const before = this.of(scan);
    this.#changed[scan.id] = { ...before, ...change, stale: before.stale && !("choice" in change) };
    this.#changes += 1;
    this.unsaved += 1;
    const saving = this.#queue.then(() => post(`scans/${scan.id}`, { ...change, mask_digest: maskDigest }));
    this.#queue = saving.catch(() => {});
    try {
      await saving;
    } catch (error) {
      this.#changed[scan.id] = before;
      throw error;
    } finally {
      this.unsaved -= 1;
    }
  }
}
