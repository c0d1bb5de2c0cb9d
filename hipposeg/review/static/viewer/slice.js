// Turns one slice of a block into a picture and into outlines. Both are in voxels, with j running upwards.

const GAMMA = 1.6; // spends more of the screen's range on the border of grey and white matter
const PIVOT = 0.35; // about grey matter's shade, which contrast leaves as it is

// Calls `visit(index, i, j)` for each voxel of the slice.
function each(block, plane, slice, visit) {
  const [across, up, start] = [
    block.strides[plane.across],
    block.strides[plane.up],
    slice * block.strides[plane.through],
  ];
  const [columns, rows] = [block.shape[plane.across], block.shape[plane.up]];
  for (let j = 0; j < rows; j++) {
    for (let i = 0; i < columns; i++) visit(start + i * across + j * up, i, j);
  }
}

// `brightness` and `contrast` run from -1 to 1.
export function drawGrey(canvas, block, plane, slice, { brightness, contrast }) {
  const shades = Uint8ClampedArray.from({ length: 256 }, (_, level) => {
    const shade = ((level / block.white) * 2 ** brightness) ** GAMMA;
    return 255 * (PIVOT + (shade - PIVOT) * 3 ** contrast);
  });
  const image = new ImageData(block.shape[plane.across], block.shape[plane.up]);
  const { data, width, height } = image;
  each(block, plane, slice, (index, i, j) => {
    const out = 4 * (i + j * width);
    data[out] = data[out + 1] = data[out + 2] = shades[block.grey[index]];
    data[out + 3] = 255;
  });
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// By label: the `edge` and the `area` of its voxels. `labelAt` gives the label at an index of the block.
export function shapesOn(block, plane, slice, labelAt) {
  const byLabel = new Map();
  each(block, plane, slice, (index, i, j) => {
    const label = labelAt(index);
    if (label) (byLabel.get(label) ?? byLabel.set(label, []).get(label)).push([i, j]);
  });
  return new Map([...byLabel].map(([label, voxels]) => [label, shapeOf(voxels)]));
}

// The edge runs along the voxels' own, so it encloses exactly what is counted.
export function shapeOf(voxels) {
  const keyOf = (i, j) => i + j * 16384;
  const inside = new Set(voxels.map(([i, j]) => keyOf(i, j)));
  const [edge, area] = [new Path2D(), new Path2D()];
  const line = (i, j, toI, toJ) => {
    edge.moveTo(i, j);
    edge.lineTo(toI, toJ);
  };
  for (const [i, j] of voxels) {
    if (!inside.has(keyOf(i + 1, j))) line(i + 1, j, i + 1, j + 1);
    if (!inside.has(keyOf(i, j - 1))) line(i, j, i + 1, j);
    if (!inside.has(keyOf(i, j + 1))) line(i, j + 1, i + 1, j + 1);
    if (inside.has(keyOf(i - 1, j))) continue;
    line(i, j, i, j + 1);
    let run = 1;
    while (inside.has(keyOf(i + run, j))) run += 1;
    area.rect(i, j, run, 1);
  }
  return { edge, area };
}
