// The controls round the pictures: tools, layers, the view, and the brush's own.

import { $, $$, count, press, put } from "./dom.js";
import { showPart } from "./navigation.js";
import { changed, state } from "./state.js";
import { brush } from "./viewer/brush.js";
import { draft } from "./viewer/draft.js";
import { viewer } from "./viewer/viewer.js";

export const isPainting = () => viewer.tool === "brush" || viewer.tool === "eraser";

export function chooseTool(tool) {
  viewer.tool = tool;
  if (isPainting()) viewer.style.outline = true; // so that nobody paints blind
  restyle({ isPainting: isPainting() });
}

function restyle(style) {
  Object.assign(viewer.style, style);
  viewer.draw();
  changed();
}

export const toggleLayer = (name) => restyle({ [name]: !viewer.style[name] });
export const toggleWholeHead = () => showPart(state.part === "hippocampi" ? "head" : "hippocampi");
export const toggleCranium = () => showPart(state.part === "cranium" ? "hippocampi" : "cranium");

// Moves one of the sliders by so many of its steps, as the pointer would.
export function nudge(slider, steps) {
  slider.stepUp(steps);
  slider.dispatchEvent(new Event("input"));
}

export function resetWindow() {
  $("#brightness").value = $("#contrast").value = 0;
  restyle({ brightness: 0, contrast: 0 });
}

export function startToolbar() {
  const follow = (id, act) => $(id).addEventListener("input", ({ target }) => act(target));
  follow("#brightness", (slider) => restyle({ brightness: slider.valueAsNumber }));
  follow("#contrast", (slider) => restyle({ contrast: slider.valueAsNumber }));
  follow("#slice", (slider) => viewer.setSlice(viewer.large.plane, slider.valueAsNumber));
  follow("#size", (slider) => {
    brush.size = slider.valueAsNumber;
    restyle({});
  });
  follow("#side", (choice) => (brush.side = choice.value));
  for (const control of $$("[data-tool]"))
    control.addEventListener("click", () => chooseTool(control.dataset.tool));
}

export function drawToolbar() {
  const { block, style } = viewer;
  for (const control of $$("[data-tool]")) press(control, control.dataset.tool === viewer.tool);
  $("#planes").dataset.using = block?.locked && isPainting() ? "nothing" : viewer.tool;
  press($("#outline"), style.outline);
  press($("#neighbours"), style.neighbours);
  press($("#cranium"), state.part === "cranium");
  press($("#whole"), state.part !== "hippocampi");
  press($("#sweep"), viewer.isSweeping);
  put($("#remark"), { textContent: remark(block) });
  $("#strip").hidden = isPainting() || draft.isUnsaved;
  $("#painting").hidden = !$("#strip").hidden;
  put($("#size + output"), { value: count(brush.size, "voxel") });
  $("#undo").disabled = !draft.canUndo;
  $("#redo").disabled = !draft.canRedo;
  $("#save").disabled = !draft.isUnsaved || draft.isBusy;
  put($("#strokes"), { value: strokesInWords() });
  put($("#strokes"), { className: draft.isUnsaved ? "stale" : "" });
}

// Why a layer or a tool that is switched on shows or does nothing.
function remark(block) {
  if (!block) return "";
  const lacksNeighbours = viewer.style.neighbours && !block.hasNeighbours;
  return [
    isPainting() && block.locked,
    block.remark,
    lacksNeighbours && "No neighbours are stored for this scan.",
  ]
    .filter(Boolean)
    .join(" ");
}

function strokesInWords() {
  if (draft.isBusy) return "Saving and checking…";
  if (!draft.isUnsaved)
    return draft.wasSaved ? "Saved." : "The left button paints, and the right one erases.";
  const isBehind = state.current.mask_digest !== draft.base;
  return `${count(draft.size, "voxel")} not yet saved.${isBehind ? " The mask has changed on the disk: Save lets you choose." : ""}`;
}
