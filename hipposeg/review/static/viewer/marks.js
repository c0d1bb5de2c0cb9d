// What is drawn over a slice to find one's way: where the other planes cut it, a finding's place, and a scale.

const TICK_PIXELS = 9;
const RING_MM = 9;

// A whole line shows the large panel's slice, and ticks at the edges show the others, so no border is hidden.
export function drawCuts(pen, panel, matrix, cuts) {
  const { clientWidth: width, clientHeight: height } = panel.canvas;
  for (const { axis, slice, isWhole } of cuts) {
    const { x, y } = matrix.transformPoint({ x: slice + 0.5, y: slice + 0.5 });
    const length = axis === panel.plane.across ? height : width;
    pen.fillStyle = isWhole ? "#ffffff66" : "#ffffffb0";
    for (const [from, reach] of isWhole
      ? [[0, length]]
      : [
          [0, TICK_PIXELS],
          [length - TICK_PIXELS, TICK_PIXELS],
        ]) {
      if (axis === panel.plane.across) pen.fillRect(Math.floor(x), from, 1, reach);
      else pen.fillRect(from, Math.floor(y), reach, 1);
    }
  }
}

// The section of a ball round the place, so it shrinks and goes as the slices leave it.
export function drawPlace(pen, { plane }, matrix, block, slice, voxel) {
  const squared = RING_MM ** 2 - ((slice - voxel[plane.through]) * block.spacing_mm[plane.through]) ** 2;
  if (squared <= 0) return;
  const { x, y } = matrix.transformPoint({ x: voxel[plane.across] + 0.5, y: voxel[plane.up] + 0.5 });
  Object.assign(pen, { strokeStyle: "#ff6b6b", lineWidth: 1.5, lineCap: "butt" });
  pen.setLineDash([6, 5]);
  pen.beginPath();
  pen.arc(x, y, (Math.sqrt(squared) * matrix.a) / block.spacing_mm[plane.across], 0, 2 * Math.PI);
  pen.stroke();
  pen.setLineDash([]);
}

export function drawScale(pen, { plane, canvas }, matrix, block) {
  const pixelsAMm = matrix.a / block.spacing_mm[plane.across];
  const mm = [50, 20, 10, 5, 2].find((length) => length * pixelsAMm <= 110) ?? 1;
  const [right, bottom] = [canvas.clientWidth - 14, canvas.clientHeight - 12];
  Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "right", fillStyle: "#e3e7ec" });
  Object.assign(pen, { strokeStyle: "#000b", lineWidth: 3, lineJoin: "round" });
  pen.strokeText(`${mm} mm`, right, bottom - 5);
  pen.fillText(`${mm} mm`, right, bottom - 5);
  pen.strokeRect(right - mm * pixelsAMm, bottom, mm * pixelsAMm, 1);
  pen.fillRect(right - mm * pixelsAMm, bottom - 0.5, mm * pixelsAMm, 2);
}
