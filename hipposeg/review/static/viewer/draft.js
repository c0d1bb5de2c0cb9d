// The mask as the reviewer has painted it: the voxels that differ from the disk's, and the way back.

import { changed, labelOf, SIDES } from "../state.js";

class Draft {
  labels = null; // the block's mask, with the strokes on it
  version = 0; // rises whenever `labels` change
  base = null; // the digest of the mask that the strokes were painted on
  isBusy = false; // while it is being saved
  wasSaved = false;
  onPaint = () => {};
  #block = null;
  #changes = new Map(); // by a voxel's key: its label on the disk, and now
  #gains = new Map(); // by label: the voxels that it has won, less those lost
  #done = []; // strokes, each a list of [key, label before, label after]
  #undone = [];
  #stroke = null;
  #takesNewBase = false;

  get isUnsaved() {
    return this.#changes.size > 0;
  }
  get size() {
    return this.#changes.size;
  }
  get isInStroke() {
    return this.#stroke !== null;
  }
  get canPaint() {
    return Boolean(this.#block) && !this.#block.locked && !this.isBusy;
  }
  get canUndo() {
    return this.#done.length > 0 && !this.isBusy;
  }
  get canRedo() {
    return this.#undone.length > 0 && !this.isBusy;
  }

  // Whether the whole of the mask that the strokes were painted on is at hand.
  get canReplace() {
    const block = this.#block;
    if (!block || block.locked || block.mask_digest !== this.base) return false;
    const counts = new Uint32Array(256);
    for (const label of block.mask) counts[label] += 1;
    const isAllThere = SIDES.every((side) => counts[labelOf(side).number] === block.voxels[side]);
    return isAllThere && [...this.#changes.keys()].every((key) => block.indexOfKey(key) >= 0);
  }

  // Forgets the strokes and their history. A block must be laid again before any more are made.
  clear() {
    [this.#done, this.#undone, this.#stroke, this.#block, this.wasSaved] = [[], [], null, null, false];
    this.#forgetChanges();
  }

  // The history stays, so a stroke can be undone after it has been saved. But a block does not say which
  // strange label a voxel had, so one that was painted over cannot be put back.
  markSaved() {
    const known = [0, ...SIDES.map((side) => labelOf(side).number)];
    if (this.#done.flat().some(([, before]) => !known.includes(before))) [this.#done, this.#undone] = [[], []];
    this.#forgetChanges();
    [this.wasSaved, this.#takesNewBase] = [true, true];
  }

  // The next block's mask becomes what the strokes are painted on.
  rebase() {
    [this.#done, this.#undone, this.#takesNewBase] = [[], [], true];
  }

  layOn(block) {
    const isOthersMask = !this.isUnsaved && !this.#takesNewBase && block.mask_digest !== this.base;
    if (isOthersMask) this.clear();
    if (this.#takesNewBase || !this.isUnsaved) this.base = block.mask_digest;
    [this.#block, this.labels, this.#takesNewBase] = [block, block.mask.slice(), false];
    const changes = [...this.#changes];
    this.#forgetChanges();
    for (const [key, [before, now]] of changes) {
      const index = block.indexOfKey(key);
      this.#set(key, index >= 0 && block.mask_digest === this.base ? block.mask[index] : before, now);
    }
    // Strokes that came over a reload or from another mask can be undone all at once.
    if (this.isUnsaved && !this.#done.length && !this.#undone.length)
      this.#remember([...this.#changes].map((one) => one.flat()));
    this.#announce();
  }

  beginStroke() {
    this.#stroke = [];
  }

  paint(voxels, label) {
    if (!this.#stroke || !this.canPaint) return;
    const painted = this.#stroke.length;
    for (const voxel of voxels) {
      if (!this.#block.holds(voxel)) continue;
      const before = this.labels[this.#block.indexOf(voxel)];
      if (before === label) continue;
      const key = this.#block.keyOf(voxel);
      this.#stroke.push([key, before, label]);
      this.#set(key, before, label);
    }
    if (this.#stroke.length > painted) this.#announce();
  }

  endStroke() {
    if (this.#stroke?.length) this.#remember(this.#stroke);
    this.#stroke = null;
    this.#announce();
  }

  // Goes back to the mask on the disk, in one step that can be undone.
  discard() {
    const stroke = [...this.#changes].map(([key, [before, now]]) => [key, now, before]);
    for (const step of stroke) this.#set(...step);
    this.#remember(stroke);
    this.#announce();
  }

  undo() {
    if (!this.canUndo) return;
    this.#undone.push(this.#done.pop());
    for (const [key, before, after] of this.#undone.at(-1)) this.#set(key, after, before);
    this.#announce();
  }

  redo() {
    if (!this.canRedo) return;
    this.#done.push(this.#undone.pop());
    for (const step of this.#done.at(-1)) this.#set(...step);
    this.#announce();
  }

  gainMm3(side) {
    return (this.#gains.get(labelOf(side).number) ?? 0) * (this.#block?.voxel_mm3 ?? 0);
  }

  mm3(side) {
    return this.#block ? this.#block.voxels[side] * this.#block.voxel_mm3 + this.gainMm3(side) : 0;
  }

  // The keys of the changed voxels, by their new label.
  strokes() {
    const byLabel = {};
    for (const [key, [, now]] of this.#changes) (byLabel[now] ??= []).push(key);
    return byLabel;
  }

  // The keys of each side's voxels, by its label.
  wholeMask() {
    const block = this.#block;
    const byLabel = Object.fromEntries(SIDES.map((side) => [labelOf(side).number, []]));
    this.labels.forEach((label, index) => {
      if (label)
        byLabel[label]?.push(
          block.keyOf(block.strides.map((stride, axis) => Math.floor(index / stride) % block.shape[axis])),
        );
    });
    return byLabel;
  }

  packed() {
    return { base: this.base, changes: [...this.#changes].flat(2) };
  }

  unpack({ base, changes }) {
    this.base = base;
    for (let n = 0; n < changes.length; n += 3) this.#set(...changes.slice(n, n + 3));
  }

  #set(key, before, after) {
    const [onDisk, now] = this.#changes.get(key) ?? [before, before];
    if (after === onDisk) this.#changes.delete(key);
    else this.#changes.set(key, [onDisk, after]);
    this.#gains.set(now, (this.#gains.get(now) ?? 0) - 1).set(after, (this.#gains.get(after) ?? 0) + 1);
    const index = this.#block?.indexOfKey(key) ?? -1;
    if (index >= 0) this.labels[index] = after;
  }

  #remember(stroke) {
    this.#done.push(stroke);
    this.#undone = [];
  }

  #forgetChanges() {
    this.#changes.clear();
    this.#gains.clear();
  }

  #announce() {
    this.version += 1;
    this.onPaint();
    changed();
  }
}

export const draft = new Draft();
