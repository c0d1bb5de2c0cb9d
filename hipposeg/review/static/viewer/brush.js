// The brush: a disc in one slice, round in millimetres, whose `size` counts the plane's finer voxels.

export const brush = { size: 3, side: "" }; // with no side chosen, a stroke belongs to the nearer one

// The voxels [i, j] under the brush at a point [i, j] of a plane, where voxel n reaches from n to n + 1.
export function footprint(block, plane, point) {
  const spacing = [plane.across, plane.up].map((axis) => block.spacing_mm[axis]);
  const widths = spacing.map((mm) => Math.max(1, Math.round((brush.size * Math.min(...spacing)) / mm)));
  // An odd width is centred on a voxel and an even one on a corner, so the shape is the same everywhere.
  const [left, bottom] = point.map((at, n) => Math.floor(at - widths[n] / 2 + 0.5));
  const voxels = [];
  for (let j = 0; j < widths[1]; j++) {
    for (let i = 0; i < widths[0]; i++) {
      const reach = Math.hypot((2 * i + 1) / widths[0] - 1, (2 * j + 1) / widths[1] - 1);
      if (reach <= (brush.size === 3 ? 0.9 : 1)) voxels.push([left + i, bottom + j]); // 3 would be a square
    }
  }
  return voxels;
}

// Those that it passes over between two points, however fast the pointer went.
export function track(block, plane, from, to) {
  const steps = Math.max(1, Math.ceil(2 * Math.hypot(to[0] - from[0], to[1] - from[1])));
  const pointAt = (step) => from.map((at, n) => at + ((to[n] - at) * (step + 1)) / steps);
  return Array.from({ length: steps }, (_, step) => footprint(block, plane, pointAt(step))).flat();
}
