// Tells how to correct the current mask in another program.

import { tell } from "./dialog.js";
import { button, element } from "./dom.js";
import { get } from "./server.js";
import { state } from "./state.js";

export async function showEditors() {
  const found = await get(`scans/${state.current.id}/editing`).catch((error) => error);
  if (found instanceof Error) return tell("The paths cannot be shown", [found.message]);
  const rows = Object.entries({ ...found.paths, ...found.commands }).flatMap(([name, text]) => {
    const code = element("code", "", text);
    const copy = async ({ target }) => {
      getSelection().selectAllChildren(code);
      target.textContent = await navigator.clipboard.writeText(text).then(
        () => "Copied",
        () => "Selected",
      );
    };
    return [element("span", "", name), code, button("Copy", copy)];
  });
  return tell("Correct it in another editor", [
    "Save the mask under its own name, with 17 for the left and 53 for the right. This page then shows it. " +
      "The paths are those of the machine that runs hipposeg review.",
    element("div", "paths", ...rows),
    found.series && `Open the series ${found.series}.`,
    "In 3D Slicer, load the mask as a segmentation, and export it with the scan as the reference volume.",
  ]);
}
