// One canvas that shows a slice, at its own zoom.

import { clamp } from "../dom.js";
import { colourOf, state } from "../state.js";
import { draft } from "./draft.js";
import { drawGrey, shapesOn } from "./slice.js";

const STRANGE = "#ff5fd2"; // a label that no mask should hold
const CRANIUM = "#96e678";
const MOST_PIXELS_A_MM = 60;

export class Panel {
  zoom = 1; // at 1, the whole block just fits
  centre = null; // the point [i, j] in the middle; null for the block's own
  #grey = document.createElement("canvas");
  #cached = {};

  constructor(canvas, plane) {
    Object.assign(this, { canvas, plane });
  }

  get axes() {
    return [this.plane.across, this.plane.up];
  }

  #fittingScale(block) {
    const [wide, high] = this.axes.map((axis) => block.shape[axis] * block.spacing_mm[axis]);
    return Math.min(this.canvas.clientWidth / wide, this.canvas.clientHeight / high);
  }

  // From a point of the slice to the canvas's CSS pixels.
  matrix(block) {
    const scale = this.zoom * this.#fittingScale(block);
    const [width, height] = this.axes.map((axis) => scale * block.spacing_mm[axis]);
    const [i, j] = this.centre ?? this.axes.map((axis) => block.shape[axis] / 2);
    return new DOMMatrix([
      width,
      0,
      0,
      -height,
      this.canvas.clientWidth / 2 - i * width,
      this.canvas.clientHeight / 2 + j * height,
    ]);
  }

  // The point [i, j] under a pointer.
  pointAt(block, { clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const { a, d, e, f } = this.matrix(block);
    return [(clientX - left - e) / a, (clientY - top - f) / d];
  }

  shows(block, [i, j]) {
    const { x, y } = this.matrix(block).transformPoint({ x: i, y: j });
    return x >= 0 && y >= 0 && x <= this.canvas.clientWidth && y <= this.canvas.clientHeight;
  }

  // Some of the slice always stays in sight.
  pan(block, by) {
    this.centre = this.axes.map((axis, n) =>
      clamp((this.centre?.[n] ?? block.shape[axis] / 2) + by[n], 0, block.shape[axis]),
    );
  }

  // The point `about` stays where it is on the screen.
  zoomBy(block, factor, about) {
    const zoom = clamp(this.zoom * factor, 1, Math.max(1, MOST_PIXELS_A_MM / this.#fittingScale(block)));
    const centre = this.centre ?? this.axes.map((axis) => block.shape[axis] / 2);
    this.pan(
      block,
      about.map((at, n) => (at - centre[n]) * (1 - this.zoom / zoom)),
    );
    this.zoom = zoom;
    if (zoom === 1) this.fit();
  }

  fit() {
    [this.zoom, this.centre] = [1, null];
  }

  // Gives the canvas's context, in CSS pixels, for whatever is to be drawn on top.
  draw(block, slice, style, lineWidth) {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((n) =>
      Math.round(n * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d", { alpha: false });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    if (!block || !width || !height) return null;

    const matrix = this.matrix(block);
    const where = [block, this.plane, slice];
    this.#remembered("grey", [...where, style.brightness, style.contrast], () =>
      drawGrey(this.#grey, ...where, style),
    );
    pen.save();
    pen.transform(matrix.a, 0, 0, matrix.d, matrix.e, matrix.f);
    pen.imageSmoothingEnabled = !style.isPainting; // a painter needs to see the voxels
    pen.drawImage(this.#grey, 0, 0);
    pen.restore();
    this.#drawLayers(pen, matrix, where, style, lineWidth);
    return pen;
  }

  #drawLayers(pen, matrix, where, style, lineWidth) {
    const [{ drawn, cranium }, { labels }] = [where[0], draft];
    const layer = (name, labelAt, look) => {
      const shapes = this.#remembered(name, [...where, name === "cranium" || draft.version], () =>
        shapesOn(...where, labelAt),
      );
      for (const [number, shape] of shapes) {
        const label = state.labels.find((one) => one.number === number);
        const own = look(label);
        if (own) drawShape(pen, matrix, shape, { colour: label ? colourOf(label) : STRANGE, ...own });
      }
    };
    const isSide = (label) => label?.name === "hippocampus";
    if (cranium)
      layer(
        "cranium",
        (at) => cranium[at],
        () => ({ colour: CRANIUM, lineWidth }),
      );
    // An edited hippocampus takes its voxels from the neighbours.
    if (drawn && style.neighbours)
      layer(
        "neighbours",
        (at) => (labels[at] ? 0 : drawn[at]),
        (label) => !isSide(label) && { lineWidth: 0.8 * lineWidth },
      );
    if (!style.outline) return;
    if (drawn && style.isPainting)
      layer(
        "network",
        (at) => drawn[at],
        (label) => isSide(label) && { colour: "#ffffffa0", lineWidth: 1 },
      );
    layer(
      "mask",
      (at) => labels[at],
      () => ({ lineWidth, tint: style.isPainting ? 0.14 : 0 }),
    );
  }

  #remembered(name, inputs, make) {
    const known = this.#cached[name];
    if (!known || inputs.some((input, n) => input !== known.inputs[n]))
      this.#cached[name] = { inputs, value: make() };
    return this.#cached[name].value;
  }
}

export function drawShape(pen, matrix, { edge, area }, { colour, lineWidth, tint = 0 }) {
  const placed = (path) => {
    const onScreen = new Path2D();
    onScreen.addPath(path, matrix);
    return onScreen;
  };
  Object.assign(pen, {
    strokeStyle: colour,
    fillStyle: colour,
    lineWidth,
    lineCap: "square",
    globalAlpha: tint,
  });
  if (tint) pen.fill(placed(area));
  pen.globalAlpha = 1;
  pen.stroke(placed(edge));
}
