// Lists, sorts and filters the scans, draws the plots' dots, and opens a scan's picture.
// Users' text only ever enters the page as text nodes.
"use strict";

const $ = (selector) => document.querySelector(selector);
const ROWS_AT_ONCE = 150;
const USES = { lr: ["both", "usable"], l: ["one", "left only"], r: ["one", "right only"], "": ["none", "left out"] };
const VERDICTS = ["failed", "warn", "ok"];

const { fields, texts, scans: rows, total } = JSON.parse($("#listing").textContent);
const scans = rows.map((cells, place) => {
  const scan = { place };
  fields.forEach((field, n) => (scan[field] = cells[n]));
  for (const field of ["reason", "protocol", "scanner"]) scan[field] = texts[scan[field]];
  scan.findings = scan.findings.map((finding) => finding.map((n) => texts[n]));
  return scan;
});
const figures = new Map([...document.querySelectorAll("#pictures figure")].map((figure) => [scans[figure.dataset.scan], figure]));

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// Numbers and cells

const numeral = (decimals, signDisplay) => {
  const format = new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay });
  return (value) => format.format(value).replace("-", "−");
};
const whole = numeral(0, "auto");
const signed = numeral(1, "exceptZero");
const valuesOf = (field) => [...new Set(scans.map((scan) => scan[field]))].filter((value) => value !== null && value !== "");
const badge = (scan) => element("span", `badge ${USES[scan.used][0]}`, USES[scan.used][1]);
const review = (scan) => [scan.decision, scan.edited && "edited"].filter(Boolean).join("; ");

// The table leaves out a name's suffix, its BIDS folders, and the folders that all names share.
const folder = scans.reduce((shared, { name }) => {
  while (!name.startsWith(shared)) shared = shared.replace(/[^/\\]*[/\\]$/, "");
  return shared;
}, scans[0]?.name.replace(/[^/\\]*$/, "") ?? "");

const shortName = ({ name }) => name.slice(folder.length).replace(/sub-[^/]+\/(ses-[^/]+\/)?anat\/(?=sub-)/, "").replace(/(?<=.)\.(nii(\.gz)?|mgz)$/, "") || name;

// A path may be broken after a slash or an underscore, and a word too long for a column anywhere.
function usersText(text) {
  const pieces = text.split(/(?<=[/_])/);
  const className = pieces.some((piece) => /\S{17}/.test(piece)) ? "long" : "";
  return text && element("bdi", className, ...pieces.flatMap((piece, n) => [n > 0 && element("wbr"), piece]));
}

function verdict(scan) {
  const words = (status) => element("span", `verdict ${status}`, status);
  if (scan.left_status === scan.right_status) return words(scan.status);
  return element("span", "", "L\u00a0", words(scan.left_status), ", R\u00a0", words(scan.right_status));
}

// `needs` has the initial of each side that must be used for the number to count.
function numberColumn(label, field, format, needs) {
  const cell = (scan) => {
    if (scan[field] === null) return "";
    return scan.used.includes(needs) ? format(scan[field]) : element("s", "", format(scan[field]));
  };
  return { label, field, cell, className: "number" };
}

const textColumn = (label, field, className) => ({ label, field, className, cell: (scan) => usersText(scan[field]) });

// A protocol is a model and a contrast. This leaves out the one that all scans share.
const protocols = valuesOf("protocol").map((protocol) => protocol.split(/, (?=[^,]*$)/));
function protocolWhereMixed({ protocol }) {
  const parts = protocol.split(/, (?=[^,]*$)/);
  return usersText(parts.filter((part, n) => protocols.some((other) => other[n] !== part)).join(", "));
}

const COLUMNS = [
  {
    label: "Scan", field: "name", className: "name",
    cell: (scan) => element("button", "", usersText(shortName(scan)), scan.extreme && "\u00a0◆"),
  },
  {
    label: "Use", className: "use", key: (scan) => `${scan.used.length} ${scan.reason}`,
    cell: (scan) => element("span", "", badge(scan), scan.reason && element("small", "", scan.reason.replace(/^.*?: /, ""))),
  },
  { label: "Checks", key: (scan) => VERDICTS.indexOf(scan.status), cell: verdict },
  numberColumn("Left", "left_mm3", whole, "l"),
  numberColumn("Right", "right_mm3", whole, "r"),
  numberColumn("Total", "total_mm3", whole, "lr"),
  numberColumn("Asymmetry", "asymmetry", (share) => `${signed(100 * share)}%`, "lr"),
  numberColumn("Left z", "left_z", signed, "l"),
  numberColumn("Right z", "right_z", signed, "r"),
  numberColumn("Asym. z", "asymmetry_z", signed, "lr"),
  numberColumn("Age", "age_at_scan", (years) => whole(Math.floor(years)), ""),
  textColumn("Sex", "sex"),
  textColumn("Site", "site", "site"),
  ...(valuesOf("protocol").length > 1 ? [{ ...textColumn("Model", "protocol", "model"), cell: protocolWhereMixed }] : []),
  { label: "Decision", className: "decision", key: review, cell: (scan) => review(scan).replace("left ", "L\u00a0").replace("right ", "R\u00a0") },
  { ...textColumn("Note", "review_note", "note"), isAlwaysShown: true },
].filter((column) => !column.field || column.isAlwaysShown || valuesOf(column.field).length);

// The filter and the order

const form = $("form");
const FILTERS = {
  use: [
    ["All scans", () => true],
    ["Usable", (scan) => scan.used === "lr"],
    ["Not usable", (scan) => scan.used !== "lr"],
    ["One side only", (scan) => scan.used.length === 1],
    ["Left out", (scan) => !scan.used],
    ["◆ Extreme", (scan) => scan.extreme],
    ...valuesOf("reason").sort().map((reason) => [reason, (scan) => scan.reason === reason]),
  ],
  status: [["Any verdict", () => true], ...VERDICTS.map((status) => [status, (scan) => scan.status === status])],
  decision: [
    ["Any decision", () => true],
    ["Accepted", (scan) => scan.decision.includes("accepted")],
    ["Rejected", (scan) => scan.decision.includes("rejected")],
    ["Undecided", (scan) => !/accepted|rejected/.test(scan.decision)],
    ["Edited", (scan) => scan.edited],
    ["With a note", (scan) => scan.review_note],
  ],
  site: [["Any site", () => true], ...valuesOf("site").sort().map((site) => [site, (scan) => scan.site === site])],
};
for (const [name, options] of Object.entries(FILTERS)) form.elements[name].append(...options.map(([label]) => new Option(label)));
form.elements.site.hidden = FILTERS.site.length < 3;

const ORDERS = [{ label: "Worst first" }, ...COLUMNS.flatMap((column) => [1, -1].map((sign) => ({ column, sign, label: `${column.label} ${sign > 0 ? "▲" : "▼"}` })))];
form.elements.order.append(...ORDERS.map(({ label }) => new Option(label)));

// A bare number is sought in names and notes alone, since findings hold volumes.
function hasWord(scan, word) {
  scan.named ??= [scan.name, scan.participant_id, scan.site, scan.review_note].join("\n").toLowerCase();
  scan.told ??= [scan.reason, review(scan), scan.scanner, scan.protocol, ...scan.findings.map(([, reason]) => reason)].join("\n").toLowerCase();
  return scan.named.includes(word) || (/\p{L}/u.test(word) && scan.told.includes(word));
}

// Empty cells come last, whichever way a column is sorted.
function sorted(some, { column, sign }) {
  if (!column) return some;
  const key = column.key ?? ((scan) => scan[column.field]);
  const collator = new Intl.Collator("en", { numeric: true });
  const isEmpty = (value) => value === null || value === "";
  return some
    .map((scan) => [key(scan), scan])
    .sort(([a], [b]) => isEmpty(a) - isEmpty(b) || sign * (typeof a === "string" ? collator.compare(a, b) : a - b))
    .map(([, scan]) => scan);
}

// The table

const body = $("#table tbody");
let shown = scans;

for (const column of COLUMNS) {
  const heading = element("th", column.className, element("button", "", column.label));
  heading.scope = "col";
  heading.dataset.label = column.label; // for print, where a button is not repeated on each page
  heading.addEventListener("click", () => {
    const ascending = ORDERS.findIndex((order) => order.column === column);
    const { order } = form.elements;
    order.selectedIndex = order.selectedIndex === ascending ? ascending + 1 : ascending;
    update();
  });
  column.heading = $("#table thead tr").appendChild(heading);
}

function addRows(count) {
  const start = body.rows.length;
  const added = document.createDocumentFragment();
  for (const scan of shown.slice(start, start + count)) {
    const row = added.appendChild(element("tr"));
    for (const column of COLUMNS) row.appendChild(element("td", column.className, column.cell(scan))).dataset.label = column.label;
  }
  body.append(added);
  $("#more").hidden = body.rows.length === shown.length;
}

function update() {
  const words = form.elements.words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = Object.entries(FILTERS).map(([name, options]) => options[form.elements[name].selectedIndex]);
  const order = ORDERS[form.elements.order.selectedIndex];
  const passing = scans.filter((scan) => chosen.every(([, passes]) => passes(scan)) && words.every((word) => hasWord(scan, word)));
  shown = sorted(passing, order);
  for (const column of COLUMNS) {
    if (column === order.column) column.heading.setAttribute("aria-sort", order.sign > 0 ? "ascending" : "descending");
    else column.heading.removeAttribute("aria-sort");
  }
  body.replaceChildren();
  addRows(ROWS_AT_ONCE);
  $("#frame").scrollTop = 0;
  const filters = Object.keys(FILTERS).map((name) => form.elements[name]).filter((select) => select.selectedIndex).map((select) => select.value);
  if (words.length) filters.push(`“${words.join(" ")}”`);
  const count = filters.length ? `${whole(shown.length)} of ${whole(scans.length)}` : whole(scans.length);
  $("#shown").textContent = [`${count} scan${scans.length === 1 ? "" : "s"}`, ...filters, folder && `in ${folder}`].filter(Boolean).join(" · ");
  form.querySelector("[type=reset]").hidden = !filters.length && !order.column;
  const visible = new Set(shown);
  for (const plot of plots) drawDots(plot, (scan) => filters.length > 0 && !visible.has(scan));
  for (const [scan, figure] of figures) figure.hidden = !visible.has(scan);
}

form.addEventListener("input", update);
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", () => setTimeout(update));
$("#more").addEventListener("click", () => addRows(ROWS_AT_ONCE));
$("#frame").addEventListener("scroll", ({ target }) => {
  if (target.scrollHeight - target.scrollTop < 3 * target.clientHeight) addRows(ROWS_AT_ONCE);
});
body.addEventListener("click", ({ target }) => {
  const row = target.closest("tr");
  if (row) openScan(shown, row.sectionRowIndex, "");
});
for (const link of document.querySelectorAll("[data-reason]")) {
  link.addEventListener("click", () => {
    form.reset();
    form.elements.use.selectedIndex = Math.max(0, FILTERS.use.findIndex(([label]) => label === link.dataset.reason));
    update();
  });
}

const limits = [];
if (scans.length < total) limits.push(`To keep this file small, the table has only the worst ${whole(scans.length)} scans; volumes.csv has all ${whole(total)}.`);
if ($("#no-room")) limits.push(`There is room for ${whole(figures.size)} pictures: they go in turn to the extreme scans, and to those that are edited or not usable.`);
$("#limits").textContent = limits.join(" ");

// One scan

const dialog = $("dialog");
let opened = { among: [], at: 0, where: "" };

function heading(scan) {
  return element("div", "heading", element("h3", "", element("bdi", "", scan.name)), badge(scan), scan.reason && element("span", "muted", scan.reason));
}

function facts(scan) {
  const fact = (label, value) => value && element("span", "", element("span", "muted", `${label} `), element("b", "", value));
  const listed = COLUMNS.filter(({ label }) => !["Scan", "Use", "Note", "Model"].includes(label));
  return element(
    "div", "facts",
    ...listed.map((column) => fact(column.label, column.cell(scan))),
    fact("Intracranial", scan.icv_mm3 && `${whole(scan.icv_mm3 / 1000)} ml`), fact("Scanner", scan.scanner), fact("Model", scan.protocol),
  );
}

const note = (scan) => scan.review_note && element("p", "said", element("span", "muted", "Reviewer's note "), element("bdi", "", scan.review_note));

function findings(scan) {
  const item = ([status, reason, numbers]) =>
    element("li", "", status !== "ok" && element("span", `verdict ${status}`, `${status} `), reason, numbers && element("small", "", ` (${numbers})`));
  return scan.findings.length > 0 && element("ul", "findings", ...scan.findings.map(item));
}

// A picture is shown as its two halves. An SVG's are side by side where there is room, and those of
// an earlier version's long strip are always one above the other.
function picture(scan) {
  const image = figures.get(scan)?.querySelector("svg, img");
  if (!image) return [element("p", "caution", "This file has no picture of this scan. Run hipposeg review to see any scan that can be read.")];
  const legend = "The patient's left is on the left.";
  if (!image.dataset.split) return [element("div", "picture strip", image.cloneNode(), image.cloneNode()), element("p", "muted", `${legend} An earlier version of hipposeg drew this picture.`)];
  const [, , width, height] = image.getAttribute("viewBox").split(" ").map(Number);
  const split = Number(image.dataset.split);
  const halves = [[0, split], [split, width - split]].map(([left, wide]) => {
    const half = image.cloneNode(true);
    half.setAttribute("viewBox", `${left} 0 ${wide} ${height}`);
    half.style.flex = `${wide} 1 0`;
    return half;
  });
  const shown = element("div", "picture", ...halves);
  shown.setAttribute("role", "img");
  shown.setAttribute("aria-label", `Slices of ${scan.name}`);
  const dashed = image.querySelector("[stroke-dasharray]") ? " A dashed line is what the network drew on a side that was not measured." : "";
  return [shown, element("p", "muted", legend + (scan.edited ? " The outline is the edited mask's." : "") + dashed)];
}

function openScan(among, at, where) {
  opened = { among, at, where };
  const scan = among[at];
  const about = element("aside", "", facts(scan), note(scan), findings(scan));
  dialog.querySelector("article").replaceChildren(heading(scan), element("div", "", ...picture(scan)), about);
  $("#place").textContent = `${whole(at + 1)} of ${whole(among.length)}${where}`;
  $("#outlines").disabled = !dialog.querySelector(".outlines");
  $("#previous").disabled = at === 0;
  $("#next").disabled = at === among.length - 1;
  const mustFocus = !dialog.open || document.activeElement.disabled;
  if (!dialog.open) dialog.showModal();
  if (mustFocus) $("#close").focus();
  dialog.scrollTop = 0;
}

function step(by) {
  const { among, at, where } = opened;
  if (among[at + by]) openScan(among, at + by, where);
}

$("#previous").addEventListener("click", () => step(-1));
$("#next").addEventListener("click", () => step(1));
$("#close").addEventListener("click", () => dialog.close());
$("#outlines").addEventListener("change", ({ target }) => dialog.classList.toggle("plain", !target.checked));
dialog.addEventListener("click", ({ clientX: x, clientY: y, target }) => {
  const box = dialog.getBoundingClientRect();
  if (target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom)) dialog.close();
});
document.addEventListener("keydown", ({ key }) => {
  if (dialog.open && (key === "ArrowLeft" || key === "ArrowRight")) step(key === "ArrowLeft" ? -1 : 1);
});

// The plots' dots. Those that overlap are all named, and all opened, nearest first.

const REACH = 7; // in the plot's units
const SHAPES = [
  (r) => `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`,
  (r) => `m0 ${-1.3 * r}l${1.2 * r} ${2.1 * r}h${-2.4 * r}z`,
  (r) => `m${-r} ${-r}h${2 * r}v${2 * r}h${-2 * r}z`,
  (r) => `m0 ${-1.3 * r}l${1.3 * r} ${1.3 * r} ${-1.3 * r} ${1.3 * r} ${-1.3 * r} ${-1.3 * r}z`,
  (r) => `m0 ${1.3 * r}l${1.2 * r} ${-2.1 * r}h${-2.4 * r}z`,
];
const MOST_PATHS = 60; // of one kind of dot. Dots share paths, since an element for each is slow
const tip = document.body.appendChild(element("div"));
Object.assign(tip, { id: "tip", hidden: true });

function addPath(parent, { shape, use }, places, radius, isFaint) {
  const path = parent.appendChild(document.createElementNS(parent.namespaceURI, "path"));
  const outline = SHAPES[shape % SHAPES.length](radius);
  path.setAttribute("class", `${use} shape${shape % SHAPES.length}${isFaint ? " faint" : ""}`);
  path.setAttribute("d", places.map(({ x, y }) => `M${x} ${y}${outline}`).join(""));
}

function drawDots({ layer, keys, dots }, isFaint) {
  const radius = dots.length > 1500 ? 1.5 : dots.length > 300 ? 2.5 : 3.5;
  for (const dot of dots) dot.isFaint = isFaint(dot.scan);
  layer.replaceChildren();
  for (const faint of [true, false]) {
    for (const key of [...keys.filter(({ use }) => use === "in"), ...keys.filter(({ use }) => use === "out")]) {
      const shares = [];
      dots.filter((dot) => dot.key === key && dot.isFaint === faint).forEach((dot, n) => (shares[n % MOST_PATHS] ??= []).push(dot));
      for (const share of shares) addPath(layer, key, share, radius, faint);
    }
  }
}

const plots = [...document.querySelectorAll(".plot")].map((figure) => {
  const lines = [...figure.querySelectorAll("[data-shape]")];
  for (const line of lines) addPath(line.firstChild, line.dataset, [{ x: 0, y: 0 }], 4.5);
  const keys = lines.map((line) => ({ ...line.dataset }));
  const dots = JSON.parse(figure.querySelector("script").textContent).map(([place, x, y, key]) => ({ scan: scans[place], x, y, key: keys[key] }));
  return { svg: figure.querySelector("svg"), layer: figure.querySelector(".dots"), keys, dots };
});

for (const { svg, dots } of plots) {
  const near = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    return dots
      .map((dot) => [Math.hypot(dot.x - x, dot.y - y), dot])
      .filter(([distance, dot]) => distance < REACH && dot.scan && !dot.isFaint)
      .sort(([a], [b]) => a - b)
      .map(([, dot]) => dot.scan);
  };
  svg.addEventListener("pointermove", (event) => {
    const names = near(event).map(shortName);
    tip.hidden = !names.length;
    svg.style.cursor = names.length ? "pointer" : "";
    tip.textContent = [...names.slice(0, 4), names.length > 4 && `and ${names.length - 4} more`].filter(Boolean).join("\n");
    tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  });
  svg.addEventListener("pointerleave", () => (tip.hidden = true));
  svg.addEventListener("click", (event) => {
    const found = near(event);
    tip.hidden = true;
    if (found.length) openScan(found, 0, " at this spot");
  });
}

// Print has every row that passes the filter, and each of their pictures with its name.

const WORDY = 600; // characters

addEventListener("beforeprint", () => {
  addRows(shown.length);
  $("#pictures").hidden = !form.elements.pictures.checked || !shown.some((scan) => figures.has(scan));
  for (const [scan, figure] of figures) {
    if (figure.querySelector("figcaption")) continue;
    const caption = element("figcaption", "", heading(scan), facts(scan), note(scan), findings(scan));
    figure.classList.toggle("wordy", caption.textContent.length > WORDY);
    figure.prepend(caption);
  }
});

update();
