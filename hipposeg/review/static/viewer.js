// Draws a block of voxels in three planes. Its axes 0, 1 and 2 run to the right, front and top.

// The mask's values are 1 for left, 2 for right and 3 for any other label.
const COLOURS = [null, "#ffb000", "#3cbeff", "#ff5fd2"];
const STRIP_SLICES = 7;
const SWEEP_MM_PER_SECOND = 14;
const WHEEL_STEP = 40; // in pixels; a touchpad sends many small steps
// Each plane's axes, the coordinate of the cursor that picks its slice, and the marks at its edges.
const PLANES = {
  coronal: { across: 0, up: 2, through: 1, cursor: "y", marks: ["L", "R"], title: "coronal" },
  axial: { across: 0, up: 1, through: 2, cursor: "z", marks: ["L", "R"], title: "axial" },
  left: { across: 1, up: 2, through: 0, cursor: "left", marks: ["P", "A"], title: "left sagittal" },
  right: { across: 1, up: 2, through: 0, cursor: "right", marks: ["P", "A"], title: "right sagittal" },
};
const CURSORS_ON_AXIS = [["left", "right"], ["y"], ["z"]];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Viewer {
  outline = true;
  brightness = 1;
  #block = null;
  #cursor = {};
  #sweeping = null;
  #slider = document.getElementById("slice");
  #strip = [];
  #pixels = document.createElement("canvas");

  constructor() {
    for (const [name, plane] of Object.entries(PLANES)) this.#listen(document.getElementById(name), plane);
    for (let n = 0; n < STRIP_SLICES; n++) {
      const canvas = document.getElementById("strip").appendChild(document.createElement("canvas"));
      canvas.addEventListener("click", () => this.#move(PLANES.coronal, this.#stripSlice(n)));
      this.#strip.push(canvas);
    }
    this.#slider.addEventListener("input", () => this.#move(PLANES.coronal, this.#slider.valueAsNumber));
    this.#slider.addEventListener("pointerup", () => this.#slider.blur());
    new ResizeObserver(() => this.draw()).observe(document.getElementById("planes"));
  }

  // A block is what review/blocks.py describes, with `grey` and `mask` as bytes. null clears the view.
  show(block) {
    this.#stopSweep();
    this.#block = block;
    if (block) {
      this.#cursor = { ...block.cursor };
      this.#slider.max = block.shape[1] - 1;
    }
    this.draw();
  }

  step(slices, plane = PLANES.coronal) {
    this.#move(plane, this.#cursor[plane.cursor] + slices);
  }

  // Runs once from the back of the mask to its front, or stops if it is running.
  sweep() {
    if (this.#sweeping || !this.#block) return this.#stopSweep();
    const [first, last] = this.#block.coronal_range;
    this.#move(PLANES.coronal, first - 1);
    document.getElementById("sweep").ariaPressed = true;
    this.#sweeping = setInterval(() => {
      if (this.#cursor.y >= Math.min(last + 1, this.#block.shape[1] - 1)) return this.#stopSweep();
      this.#cursor.y += 1;
      this.#drawPlanes();
    }, (1000 * this.#block.spacing_mm[1]) / SWEEP_MM_PER_SECOND);
  }

  draw() {
    this.#drawPlanes();
    this.#strip.forEach((canvas, n) => {
      const pen = this.#clear(canvas);
      if (this.#block) this.#drawSlice(pen, PLANES.coronal, this.#stripSlice(n), 1);
    });
  }

  #stopSweep() {
    clearInterval(this.#sweeping);
    this.#sweeping = null;
    document.getElementById("sweep").ariaPressed = false;
  }

  #stripSlice(n) {
    const [first, last] = this.#block?.coronal_range ?? [0, 0];
    return Math.round(first + ((last - first) * (n + 0.5)) / STRIP_SLICES);
  }

  #move(plane, slice) {
    if (!this.#block) return;
    this.#stopSweep();
    this.#cursor[plane.cursor] = clamp(slice, 0, this.#block.shape[plane.through] - 1);
    this.#drawPlanes();
  }

  #listen(canvas, plane) {
    let travelled = 0;
    canvas.addEventListener("wheel", (event) => {
      if (event.ctrlKey) return;
      event.preventDefault();
      travelled += event.deltaMode ? Math.sign(event.deltaY) * WHEEL_STEP : event.deltaY;
      if (Math.abs(travelled) < WHEEL_STEP) return;
      this.step(-Math.sign(travelled), plane);
      travelled = 0;
    });
    const point = (event) => {
      if (!this.#block || event.buttons !== 1) return;
      const { left, bottom, width, height } = this.#layout(canvas, plane);
      this.#pointAt(plane.across, (event.offsetX - left) / width);
      this.#pointAt(plane.up, (bottom - event.offsetY) / height);
      this.#stopSweep();
      this.#drawPlanes();
    };
    canvas.addEventListener("pointerdown", point);
    canvas.addEventListener("pointermove", point);
  }

  #pointAt(axis, voxel) {
    const { left, right } = this.#block.cursor;
    const name = axis === 0 && voxel > (left + right) / 2 ? "right" : CURSORS_ON_AXIS[axis][0];
    this.#cursor[name] = clamp(Math.floor(voxel), 0, this.#block.shape[axis] - 1);
  }

  // Where a slice lies on a canvas, in CSS pixels: its corner, and the size of one voxel.
  #layout(canvas, { across, up }) {
    const { shape, spacing_mm: spacing } = this.#block;
    const [wide, high] = [across, up].map((axis) => shape[axis] * spacing[axis]);
    const scale = Math.min(canvas.clientWidth / wide, canvas.clientHeight / high);
    return {
      left: (canvas.clientWidth - wide * scale) / 2,
      bottom: (canvas.clientHeight + high * scale) / 2,
      width: spacing[across] * scale,
      height: spacing[up] * scale,
    };
  }

  #clear(canvas) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((n) => Math.round(n * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d", { alpha: false });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, canvas.clientWidth, canvas.clientHeight);
    return pen;
  }

  #drawPlanes() {
    for (const [name, plane] of Object.entries(PLANES)) {
      const pen = this.#clear(document.getElementById(name));
      if (!this.#block) continue;
      const isMain = plane === PLANES.coronal;
      this.#drawSlice(pen, plane, this.#cursor[plane.cursor], isMain ? 1.6 : 1.2);
      if (!isMain) this.#drawCoronalLine(pen, plane);
      this.#drawMarks(pen, plane, isMain ? 14 : 11);
    }
    if (this.#block) this.#slider.value = this.#cursor.y;
  }

  #drawSlice(pen, plane, slice, lineWidth) {
    const { shape, grey, mask } = this.#block;
    const strides = [1, shape[0], shape[0] * shape[1]];
    const [columns, rows] = [shape[plane.across], shape[plane.up]];
    const at = (i, j) => slice * strides[plane.through] + i * strides[plane.across] + j * strides[plane.up];
    const image = new ImageData(columns, rows);
    for (let j = rows - 1, out = 0; j >= 0; j--) {
      for (let i = 0; i < columns; i++, out += 4) {
        image.data[out] = image.data[out + 1] = image.data[out + 2] = grey[at(i, j)] * this.brightness;
        image.data[out + 3] = 255;
      }
    }
    Object.assign(this.#pixels, { width: columns, height: rows });
    this.#pixels.getContext("2d").putImageData(image, 0, 0);
    const { left, bottom, width, height } = this.#layout(pen.canvas, plane);
    pen.drawImage(this.#pixels, left, bottom - rows * height, columns * width, rows * height);
    if (!this.outline) return;

    // The outline runs along the voxels' own edges, so it encloses exactly what was counted.
    const label = (i, j) => (i < 0 || j < 0 || i >= columns || j >= rows ? 0 : mask[at(i, j)]);
    const paths = COLOURS.map(() => new Path2D());
    const edge = (path, i, j, toI, toJ) => {
      path.moveTo(left + i * width, bottom - j * height);
      path.lineTo(left + toI * width, bottom - toJ * height);
    };
    for (let j = 0; j < rows; j++) {
      for (let i = 0; i < columns; i++) {
        const own = mask[at(i, j)];
        if (!own) continue;
        if (label(i - 1, j) !== own) edge(paths[own], i, j, i, j + 1);
        if (label(i + 1, j) !== own) edge(paths[own], i + 1, j, i + 1, j + 1);
        if (label(i, j - 1) !== own) edge(paths[own], i, j, i + 1, j);
        if (label(i, j + 1) !== own) edge(paths[own], i, j + 1, i + 1, j + 1);
      }
    }
    Object.assign(pen, { lineWidth, lineCap: "square" });
    for (let own = 1; own < COLOURS.length; own++) {
      pen.strokeStyle = COLOURS[own];
      pen.stroke(paths[own]);
    }
  }

  #drawCoronalLine(pen, plane) {
    const { left, bottom, width, height } = this.#layout(pen.canvas, plane);
    const [columns, rows] = [this.#block.shape[plane.across], this.#block.shape[plane.up]];
    const y = this.#cursor.y + 0.5;
    pen.fillStyle = "#ffffff73";
    if (plane.across === 1) pen.fillRect(left + y * width - 0.5, bottom, 1, -rows * height);
    else pen.fillRect(left, bottom - y * height - 0.5, columns * width, 1);
  }

  #drawMarks(pen, plane, size) {
    const { clientWidth: width, clientHeight: height } = pen.canvas;
    const write = (text, x, y, textAlign, fillStyle = "#d5dae1") => {
      Object.assign(pen, { textAlign, fillStyle });
      pen.strokeText(text, x, y);
      pen.fillText(text, x, y);
    };
    Object.assign(pen, { font: `600 ${size}px system-ui, sans-serif`, textBaseline: "middle" });
    Object.assign(pen, { strokeStyle: "#000a", lineWidth: 3, lineJoin: "round" });
    const sided = plane.across === 0;
    write(plane.marks[0], 6, height / 2, "left", sided ? COLOURS[1] : undefined);
    write(plane.marks[1], width - 6, height / 2, "right", sided ? COLOURS[2] : undefined);
    const place = `${this.#cursor.y + 1} / ${this.#block.shape[1]}`;
    write(plane === PLANES.coronal ? `${plane.title} ${place}` : plane.title, 6, size, "left");
  }
}
