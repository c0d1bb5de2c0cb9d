// A block of a scan's own voxels, as review/blocks.py describes it, and the ways to name a voxel in it.

import { state } from "../state.js";

const applied = (rows, point) =>
  rows.map((row) => row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3]);

export class Block {
  #hasNeighbours;

  // It gets the layout's fields, and each of its layers by name: grey, mask, and perhaps drawn and cranium.
  constructor(layout, bytes) {
    Object.assign(this, layout);
    const [columns, rows, slices] = this.shape;
    const size = columns * rows * slices;
    this.strides = [1, columns, columns * rows];
    this.layers.forEach((name, n) => (this[name] = new Uint8Array(bytes, n * size, size)));
  }

  get hasNeighbours() {
    const numbers = state.labels.filter(({ name }) => name !== "hippocampus").map(({ number }) => number);
    return (this.#hasNeighbours ??= numbers.some((number) => this.drawn?.includes(number)));
  }

  holds(voxel) {
    return voxel.every((at, axis) => Number.isInteger(at) && at >= 0 && at < this.shape[axis]);
  }

  indexOf([x, y, z]) {
    return x + y * this.strides[1] + z * this.strides[2];
  }

  // Positions along one axis, between this block and the whole scan.
  toScan(at, axis) {
    return this.origin[axis] + at * this.steps[axis];
  }

  fromScan(at, axis) {
    return (at - this.origin[axis]) / this.steps[axis];
  }

  // A key names a voxel of the whole scan, as store/painting.py counts them, so it holds for every block.
  keyOf(voxel) {
    const [x, y, z] = voxel.map((at, axis) => this.toScan(at, axis));
    return x + this.scan_shape[0] * (y + this.scan_shape[1] * z);
  }

  // Its index in this block, or -1.
  indexOfKey(key) {
    const [columns, rows] = this.scan_shape;
    const inScan = [key % columns, Math.floor(key / columns) % rows, Math.floor(key / (columns * rows))];
    const voxel = inScan.map((at, axis) => this.fromScan(at, axis));
    return this.holds(voxel) ? this.indexOf(voxel) : -1;
  }

  // A slice's number in the scan's own file, from 1.
  storedNumber(slice, axis) {
    const at = this.toScan(slice, axis);
    return this.stored_axes[axis].is_flipped ? this.scan_shape[axis] - at : at + 1;
  }

  storedVoxel(voxel) {
    const numbers = [];
    voxel.forEach((at, axis) => (numbers[this.stored_axes[axis].axis] = this.storedNumber(at, axis)));
    return numbers;
  }

  worldOf(voxel) {
    return applied(this.to_world, voxel);
  }

  voxelAt(placeMm) {
    return applied(this.from_world, placeMm).map(Math.round);
  }

  sideOf([x]) {
    return x > (this.centres.left[0] + this.centres.right[0]) / 2 ? "right" : "left";
  }
}
