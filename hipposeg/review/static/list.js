// The list of scans. Only the rows in sight exist, so its length does not matter.

const ROW_PIXELS = 28;
const USUAL_ENDING = /(_T1w)?\.nii(\.gz)?$/;
const MARKS = { accept: "✓", reject: "✕", stale: "stale" };

// An element that holds `text` as text, whatever is in it.
export function element(tag, className, ...text) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...text);
  return made;
}

export class List {
  #box = document.getElementById("list");
  #scans = [];
  #current = null;
  #stateOf;

  // `stateOf(scan)` gives accept, reject, stale or "", and `onPick(scan)` answers a click.
  constructor(stateOf, onPick) {
    this.#stateOf = stateOf;
    this.#box.addEventListener("scroll", () => this.draw());
    this.#box.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row) onPick(this.#scans[row.dataset.place]);
    });
    new ResizeObserver(() => this.draw()).observe(this.#box);
  }

  show(scans, current) {
    this.#scans = scans;
    this.#current = current;
    this.#box.firstChild.style.height = `${scans.length * ROW_PIXELS}px`;
    const top = scans.indexOf(current) * ROW_PIXELS;
    const least = top + 4 * ROW_PIXELS - this.#box.clientHeight;
    if (current) this.#box.scrollTop = Math.min(Math.max(this.#box.scrollTop, least), top);
    this.draw();
  }

  // Rows are reused, since a click is lost if its row is replaced while the button is down.
  draw() {
    const first = Math.floor(this.#box.scrollTop / ROW_PIXELS);
    const inSight = this.#scans.slice(first, first + 2 + this.#box.clientHeight / ROW_PIXELS);
    const rows = this.#box.firstChild;
    while (rows.children.length > inSight.length) rows.lastChild.remove();
    inSight.forEach((scan, n) => {
      const row = rows.children[n] ?? rows.appendChild(emptyRow());
      const [verdict, name, mark] = row.children;
      const state = this.#stateOf(scan);
      Object.assign(row, { title: scan.scan, ariaCurrent: scan === this.#current });
      Object.assign(verdict, { className: `verdict ${scan.status}`, textContent: scan.status });
      Object.assign(mark, { className: `mark ${state}`, textContent: MARKS[state] ?? "" });
      name.firstChild.textContent = scan.scan.replace(USUAL_ENDING, "");
      row.style.top = `${(first + n) * ROW_PIXELS}px`;
      row.dataset.place = first + n;
    });
  }
}

function emptyRow() {
  const name = element("span", "name", element("bdi", ""));
  const row = element("div", "row", element("span", ""), name, element("span", ""));
  row.style.height = `${ROW_PIXELS}px`;
  return row;
}
