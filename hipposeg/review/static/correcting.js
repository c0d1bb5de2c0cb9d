// Saves the reviewer's strokes, or brings back the network's mask. Neither overwrites anything unseen.

import { ask, tell } from "./dialog.js";
import { count } from "./dom.js";
import { load } from "./navigation.js";
import { post } from "./server.js";
import { changed, state } from "./state.js";
import { draft } from "./viewer/draft.js";

// Gives whether the strokes are on the disk.
export async function saveStrokes() {
  if (!draft.isUnsaved || draft.isBusy) return false;
  const outcome = await write("strokes", { mask_digest: draft.base, voxels: draft.strokes() });
  return outcome === "conflict" ? resolveConflict() : outcome === "saved";
}

async function write(change, request) {
  draft.isBusy = true;
  changed();
  try {
    if (!(await post(`scans/${state.current.id}/${change}`, request, { isSlow: true }))) return "conflict";
    state.isTableCurrent = false;
    if (change === "strokes") draft.markSaved();
    else draft.clear();
    await load();
    return "saved";
  } catch (error) {
    tell("The mask was not saved", [
      error.message,
      draft.isUnsaved && "Your strokes are still here. Save them again later.",
    ]);
    return "failed";
  } finally {
    draft.isBusy = false;
    changed();
  }
}

async function resolveConflict() {
  const theirs = state.current.mask_digest;
  const choice = await ask(
    "The mask has changed on the disk",
    ["Another program or person has saved it since you began. Nothing has been overwritten."],
    [
      { label: "Decide later", value: null },
      { label: "Drop my strokes", value: "theirs", className: "danger" },
      draft.canReplace && { label: "Replace it, and keep a copy", value: "mine", className: "danger" },
      { label: "Show my strokes on the new mask", value: "both", className: "primary" },
    ],
  );
  if (choice === "mine") {
    const outcome = await write("mask", { mask_digest: theirs, voxels: draft.wholeMask() });
    return outcome === "conflict" ? resolveConflict() : outcome === "saved";
  }
  if (choice === "theirs") draft.clear();
  if (choice === "both") draft.rebase();
  if (choice) await load();
  return false;
}

// Asks what to do with unsaved strokes, and gives whether they have been dealt with.
export async function mayLeave() {
  if (draft.isBusy) return false;
  const choice = await ask(
    "Save your strokes?",
    [`You have changed ${count(draft.size, "voxel")} of ${state.current.scan}.`],
    [
      { label: "Stay", value: null },
      { label: "Discard", value: "discard", className: "danger" },
      { label: "Save", value: "save", className: "primary" },
    ],
  );
  if (choice === "discard") draft.discard();
  return choice === "save" ? saveStrokes() : choice === "discard";
}

export async function restoreNetworksMask() {
  const { is_edited: isEdited, is_deleted: isDeleted, mask_digest: digest } = state.current;
  if (draft.isBusy) return;
  if (!isEdited && !isDeleted) return draft.discard(); // which can be undone
  const isSure = await ask(
    "Go back to the network's mask?",
    [
      isEdited && "The edited mask is kept beside it, in a file whose name ends in .bak.",
      draft.isUnsaved && "Your unsaved strokes are dropped.",
    ],
    [
      { label: "Cancel", value: false },
      { label: "Go back to it", value: true, className: "primary" },
    ],
  );
  if (isSure && (await write("restore", { mask_digest: digest })) === "conflict") {
    tell("The mask has changed on the disk", ["Nothing has been overwritten. Look at it first."]);
  }
}
