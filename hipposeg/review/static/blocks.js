// Fetches blocks of voxels one at a time, and keeps the latest ones.

import { ask } from "./server.js";
import { Block } from "./viewer/block.js";

const MOST_BYTES = 250e6;
const MOST_BLOCKS = 16;
const kept = new Map(); // with the most recently used last
let queue = Promise.resolve();

const keyOf = (scan, digest, part) => `${scan.id} ${digest} ${part}`;

// Gives null if, when its turn comes, the block `isWanted` no more.
export async function blockOf(scan, part, isWanted) {
  const ready = () => kept.get(keyOf(scan, scan.mask_digest, part));
  const turn = () => ready() ?? (isWanted() ? fetchBlock(scan, part) : null);
  const block = ready() ?? (await (queue = queue.then(turn, turn)));
  if (block) keep(keyOf(scan, block.mask_digest, part), block);
  return block;
}

async function fetchBlock(scan, part) {
  const { headers, bytes } = await ask(`scans/${scan.id}/${part}`, { isSlow: true });
  const block = new Block(JSON.parse(headers.get("Block-Layout")), bytes);
  keep(keyOf(scan, block.mask_digest, part), block);
  return block;
}

function keep(key, block) {
  kept.delete(key);
  kept.set(key, block);
  const bytes = () => [...kept.values()].reduce((sum, { grey }) => sum + grey.buffer.byteLength, 0);
  while (kept.size > MOST_BLOCKS || (kept.size > 1 && bytes() > MOST_BYTES))
    kept.delete(kept.keys().next().value);
}
