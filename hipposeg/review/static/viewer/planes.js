// The four planes. A block's axes 0, 1 and 2 run to the patient's right, front and top.

export const PLANES = {
  coronal: { name: "coronal", across: 0, up: 2, through: 1 },
  axial: { name: "axial", across: 0, up: 1, through: 2 },
  left: { name: "left", across: 1, up: 2, through: 0 },
  right: { name: "right", across: 1, up: 2, through: 0 },
};

export function voxelOn(plane, slice, i, j) {
  const voxel = [];
  [voxel[plane.across], voxel[plane.up], voxel[plane.through]] = [i, j, slice];
  return voxel;
}
