// The four planes and the strip of slices: which slice each shows, and which plane is large.

import { $, clamp, put } from "../dom.js";
import { changed } from "../state.js";
import { draft } from "./draft.js";
import { drawCuts, drawPlace, drawScale } from "./marks.js";
import { drawShape, Panel } from "./panel.js";
import { PLANES } from "./planes.js";

const STRIP_SLICES = 7;
const SWEEP_MM_PER_SECOND = 14;
const CLOSE_VIEW_MM = 50; // across the large panel's shorter side, when it goes to a finding

class Viewer {
  block = null;
  tool = "point"; // or "pan", "brush" or "eraser"
  style = { outline: true, neighbours: false, isPainting: false, brightness: 0, contrast: 0 };
  slices = {}; // by the plane's name
  panels = Object.values(PLANES).map((plane) => new Panel($(`#${plane.name} canvas`), plane));
  large = this.panels[0];
  brushMark = null; // the `panel` under the brush, and its `shape` and `colour` there
  #strip = Array.from(
    { length: STRIP_SLICES },
    () => new Panel($("#strip").appendChild(document.createElement("canvas"))),
  );
  #place = null;
  #sweeping = null;
  #due = new Set();

  constructor() {
    this.#strip.forEach((panel, n) => {
      panel.canvas.addEventListener(
        "click",
        () => this.block && this.setSlice(this.large.plane, this.#stripSlice(n)),
      );
    });
    const sizes = new ResizeObserver(() => this.draw());
    for (const box of [$("#planes"), $("#strip")]) sizes.observe(box);
    draft.onPaint = () => draft.isInStroke || this.draw(); // a stroke draws its own panel, and the rest follow at its end
  }

  get isSweeping() {
    return this.#sweeping !== null;
  }

  // null clears the view. A block that follows another is of the same scan, and is shown at the same place.
  show(block) {
    const before = this.block;
    this.#stopSweep();
    [this.block, this.brushMark] = [block, null];
    if (block && before) this.#carryOver(before, block);
    else if (block) this.#start(block);
    this.draw();
  }

  #start({ centres: { left, right } }) {
    const between = (axis) => Math.round((left[axis] + right[axis]) / 2);
    this.slices = { coronal: between(1), axial: between(2), left: left[0], right: right[0] };
    this.#place = null;
    for (const panel of this.panels) panel.fit();
  }

  #carryOver(before, block) {
    const moved = (at, axis) => block.fromScan(before.toScan(at, axis), axis);
    const isAlike = block.shape.every((size, axis) => Math.abs(Math.log(size / before.shape[axis])) < 0.3);
    this.#place &&= this.#place.map(moved);
    for (const panel of this.panels) {
      const { name, through } = panel.plane;
      this.slices[name] = clamp(Math.round(moved(this.slices[name], through)), 0, block.shape[through] - 1);
      if (isAlike) panel.centre &&= panel.centre.map((at, n) => moved(at, panel.axes[n]));
      else panel.fit();
    }
  }

  setSlice(plane, slice) {
    if (!this.block) return;
    this.#stopSweep();
    this.slices[plane.name] = clamp(slice, 0, this.block.shape[plane.through] - 1);
    this.draw(this.panels);
  }

  step(by, plane = this.large.plane) {
    this.setSlice(plane, this.slices[plane.name] + by);
  }

  // Brings the planes to a voxel, and into sight. The panel that it was picked `from` stays as it is.
  pointAt(voxel, from = null) {
    const side = from?.plane.through === 0 ? from.plane.name : this.block.sideOf(voxel);
    for (const panel of this.panels) {
      const { plane } = panel;
      if (panel === from || (plane.through === 0 && plane.name !== side)) continue;
      this.setSlice(plane, voxel[plane.through]);
      const point = panel.axes.map((axis) => clamp(voxel[axis] + 0.5, 0, this.block.shape[axis]));
      if (panel.zoom > 1 && !panel.shows(this.block, point)) panel.centre = point;
    }
  }

  // Shows a voxel close up in the large panel, with a ring round it if it `isPlace`.
  lookAt(voxel, isPlace) {
    const side = this.block.sideOf(voxel);
    if (this.large.plane.through === 0) this.enlarge(this.panels.find(({ plane }) => plane.name === side));
    const { large, block } = this;
    const shorter = Math.min(large.canvas.clientWidth, large.canvas.clientHeight);
    this.#place = isPlace ? voxel : null;
    this.pointAt(voxel);
    large.zoom = Math.max(
      1,
      (large.zoom * shorter * block.spacing_mm[large.plane.across]) / CLOSE_VIEW_MM / large.matrix(block).a,
    );
    large.centre = large.axes.map((axis) => clamp(voxel[axis] + 0.5, 0, block.shape[axis]));
  }

  enlarge(panel) {
    this.#stopSweep();
    this.large.fit();
    this.large = panel;
    for (const one of this.panels) one.canvas.parentNode.classList.toggle("large", one === panel);
    this.draw();
  }

  enlargeNext() {
    this.enlarge(this.panels[(this.panels.indexOf(this.large) + 1) % this.panels.length]);
  }

  zoom(factor) {
    const { large, block } = this;
    if (!block) return;
    large.zoomBy(block, factor, large.centre ?? large.axes.map((axis) => block.shape[axis] / 2));
    this.draw([large]);
  }

  fit() {
    for (const panel of this.panels) panel.fit();
    this.#place = null;
    this.draw();
  }

  // Runs once through the mask in the large panel, or stops if it is running.
  sweep() {
    if (this.isSweeping || !this.block) return this.#stopSweep();
    const { name, through } = this.large.plane;
    const [first, last] = this.block.ranges[name];
    this.setSlice(this.large.plane, first - 1);
    this.#sweeping = setInterval(
      () => {
        if (this.slices[name] >= Math.min(last + 1, this.block.shape[through] - 1)) return this.#stopSweep();
        this.slices[name] += 1;
        this.draw(this.panels);
      },
      (1000 * this.block.spacing_mm[through]) / SWEEP_MM_PER_SECOND,
    );
    changed();
  }

  #stopSweep() {
    if (!this.isSweeping) return;
    clearInterval(this.#sweeping);
    this.#sweeping = null;
    changed();
  }

  // However often this is called, each panel is drawn once a frame.
  draw(panels = [...this.panels, ...this.#strip]) {
    if (!this.#due.size) requestAnimationFrame(() => this.#drawDue());
    for (const panel of panels) this.#due.add(panel);
  }

  #drawDue() {
    for (const panel of this.#due) {
      const n = this.#strip.indexOf(panel);
      if (n < 0) this.#drawPlane(panel);
      else
        Object.assign(panel, { plane: this.large.plane }).draw(
          this.block,
          this.block && this.#stripSlice(n),
          this.style,
          1,
        );
    }
    this.#due.clear();
  }

  #stripSlice(n) {
    const [first, last] = this.block.ranges[this.large.plane.name];
    return Math.round(first + ((last - first) * (n + 0.5)) / STRIP_SLICES);
  }

  #drawPlane(panel) {
    const [{ block }, { plane }, isLarge] = [this, panel, panel === this.large];
    const slice = this.slices[plane.name];
    const pen = panel.draw(block, slice, this.style, isLarge ? 1.6 : 1.2);
    const number = block
      ? `${block.storedNumber(slice, plane.through)} of ${block.scan_shape[plane.through]}`
      : "";
    put($(`#${plane.name} .number`), { textContent: number });
    if (!pen) return;
    const matrix = panel.matrix(block);
    const others = Object.values(PLANES).filter(({ through }) => through !== plane.through);
    const cuts = others.map((other) => ({
      axis: other.through,
      slice: this.slices[other.name],
      isWhole: other === this.large.plane,
    }));
    drawCuts(pen, panel, matrix, cuts);
    if (this.#place) drawPlace(pen, panel, matrix, block, slice, this.#place);
    if (this.brushMark?.panel === panel)
      drawShape(pen, matrix, this.brushMark.shape, {
        colour: this.brushMark.colour,
        lineWidth: 1,
        tint: 0.25,
      });
    if (!isLarge) return;
    drawScale(pen, panel, matrix, block);
    put($("#slice"), { max: String(block.shape[plane.through] - 1), valueAsNumber: slice });
  }
}

export const viewer = new Viewer();
