// What the pointer does on a plane. The buttons are as in ITK-SNAP: the left uses the tool, the middle pans,
// and the right zooms, or erases while painting.

import { $, put } from "../dom.js";
import { colourOf, labelOf, onChange } from "../state.js";
import { brush, footprint, track } from "./brush.js";
import { draft } from "./draft.js";
import { voxelOn } from "./planes.js";
import { shapeOf } from "./slice.js";
import { viewer } from "./viewer.js";

const WHEEL_STEP = 40; // in pixels; a touchpad sends many small steps
const DOUBLING_PIXELS = 150; // of a drag or of the wheel, for twice the zoom
let hover = null; // the `panel` under the pointer, and its latest `event` there

const voxelAt = (panel, [i, j]) =>
  voxelOn(panel.plane, viewer.slices[panel.plane.name], Math.floor(i), Math.floor(j));
const sideAt = (panel, point) => brush.side || viewer.block.sideOf(voxelAt(panel, point));

// Each of these begins a drag, and gives what follows the pointer from then on.
function pointing(panel) {
  return (event) => viewer.pointAt(voxelAt(panel, panel.pointAt(viewer.block, event)), panel);
}

function panning(panel, start) {
  const held = panel.pointAt(viewer.block, start);
  return (event) =>
    panel.pan(
      viewer.block,
      panel.pointAt(viewer.block, event).map((at, n) => held[n] - at),
    );
}

function zooming(panel, start) {
  const about = panel.pointAt(viewer.block, start);
  let y = start.clientY;
  return ({ clientY }) => {
    panel.zoomBy(viewer.block, 2 ** ((y - clientY) / DOUBLING_PIXELS), about);
    y = clientY;
  };
}

function painting(panel, start, erases) {
  if (!draft.canPaint) return () => {};
  const [{ block }, { plane }] = [viewer, panel];
  const slice = viewer.slices[plane.name];
  let from = panel.pointAt(block, start);
  const label = erases ? 0 : labelOf(sideAt(panel, from)).number;
  viewer.setSlice(plane, slice); // which ends a sweep
  viewer.style.outline = true;
  draft.beginStroke();
  return (event) => {
    const to = panel.pointAt(block, event);
    draft.paint(
      track(block, plane, from, to).map(([i, j]) => voxelOn(plane, slice, i, j)),
      label,
    );
    from = to;
  };
}

function dragFor(panel, event) {
  const isRight = event.button === 2 || (event.button === 0 && event.ctrlKey); // as on a Mac
  if (event.button === 1 || event.shiftKey) return panning(panel, event);
  if (viewer.style.isPainting) return painting(panel, event, isRight || viewer.tool === "eraser");
  if (isRight) return zooming(panel, event);
  return viewer.tool === "pan" ? panning(panel, event) : pointing(panel);
}

function listenToDrags(panel) {
  const { canvas } = panel;
  let drag = null; // its `pointerId`, the `block` that it began on, and what `follows` it
  const end = ({ pointerId }) => {
    if (drag?.pointerId !== pointerId) return;
    drag = null;
    if (draft.isInStroke) draft.endStroke();
  };
  const follow = (event) => {
    if (drag?.pointerId === event.pointerId && drag.block === viewer.block) {
      const path = event.getCoalescedEvents?.() ?? [];
      for (const one of path.length ? path : [event]) drag.follows(one);
      viewer.draw([panel]);
    }
    hover = { panel, event };
    showHover();
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (!viewer.block || drag || draft.isInStroke || event.button > 2) return;
    document.activeElement.blur();
    canvas.setPointerCapture(event.pointerId);
    drag = { pointerId: event.pointerId, block: viewer.block, follows: dragFor(panel, event) };
    follow(event);
  });
  canvas.addEventListener("pointermove", follow);
  for (const name of ["pointerup", "pointercancel", "lostpointercapture"]) canvas.addEventListener(name, end);
  canvas.addEventListener("pointerleave", () => {
    hover = null;
    showHover();
  });
  for (const name of ["contextmenu", "mousedown"])
    canvas.addEventListener(name, (event) => event.preventDefault());
}

// A pinch on a touchpad comes as the wheel with Ctrl.
function listenToWheel(panel) {
  let travelled = 0;
  const onWheel = (event) => {
    event.preventDefault();
    if (!viewer.block || draft.isInStroke) return;
    const pixels = event.deltaMode ? Math.sign(event.deltaY) * WHEEL_STEP : event.deltaY;
    if (event.ctrlKey || event.metaKey) {
      const bounded = Math.sign(pixels) * Math.min(2 * Math.abs(pixels), WHEEL_STEP);
      panel.zoomBy(viewer.block, 2 ** (-bounded / DOUBLING_PIXELS), panel.pointAt(viewer.block, event));
      viewer.draw([panel]);
    } else if (Math.abs((travelled += pixels)) >= WHEEL_STEP) {
      viewer.step(-Math.sign(travelled), panel.plane);
      travelled = 0;
    }
    showHover();
  };
  panel.canvas.addEventListener("wheel", onWheel, { passive: false });
}

// Names the voxel under the pointer, and shows the voxels that the brush would cover.
function showHover() {
  const [{ block }, panel, before] = [viewer, hover?.panel, viewer.brushMark?.panel];
  const point = block && panel?.pointAt(block, hover.event);
  const voxel = point && voxelAt(panel, point);
  const isInside = voxel && block.holds(voxel);
  put($("#readout"), {
    value: isInside
      ? `voxel ${block.storedVoxel(voxel).join(", ")} · RAS ${block.worldOf(voxel).map(Math.round).join(", ")}`
      : "",
  });
  viewer.brushMark = null;
  if (isInside && viewer.style.isPainting && draft.canPaint) {
    const colour = viewer.tool === "eraser" ? "#ffffff" : colourOf(labelOf(sideAt(panel, point)));
    viewer.brushMark = { panel, colour, shape: shapeOf(footprint(block, panel.plane, point)) };
  }
  if (before || viewer.brushMark) viewer.draw([before, panel].filter(Boolean));
}

export function startGestures() {
  for (const panel of viewer.panels) {
    listenToDrags(panel);
    listenToWheel(panel);
    panel.canvas.parentNode.querySelector("button").addEventListener("click", () => viewer.enlarge(panel));
    panel.canvas.addEventListener(
      "dblclick",
      () => viewer.style.isPainting || panel === viewer.large || viewer.enlarge(panel),
    );
  }
  onChange(showHover);
}
