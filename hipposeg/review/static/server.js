// Talks to review/server.py. Paths are relative, so each carries the page's token.

const KEPT_BLOCKS = 12;
const GONE = "hipposeg review does not answer. If it has stopped, start it again and open the new address.";
const blocks = new Map(); // promises, with the most recently used last

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) throw new Error(GONE);
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

export async function get(path) {
  return (await ask(path)).json();
}

// `keepalive` lets a save finish although its tab has just been closed.
export async function post(path, content) {
  const headers = { "Content-Type": "application/json" };
  await ask(path, { method: "POST", headers, body: JSON.stringify(content), keepalive: true });
}

export function blockOf(scan, wholeHead) {
  const key = `${scan.id} ${scan.mask_digest} ${wholeHead}`;
  const block = blocks.get(key) ?? fetchBlock(`scans/${scan.id}/${wholeHead ? "head" : "hippocampi"}`);
  blocks.delete(key);
  blocks.set(key, block);
  block.catch(() => blocks.delete(key)); // a scan out of reach may come back
  if (blocks.size > KEPT_BLOCKS) blocks.delete(blocks.keys().next().value);
  return block;
}

async function fetchBlock(path) {
  const response = await ask(path);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const [grey, mask] = [bytes.subarray(0, bytes.length / 2), bytes.subarray(bytes.length / 2)];
  return { ...JSON.parse(response.headers.get("Block-Layout")), grey, mask };
}
