// What the pages of traces and of jobs share. Users' text reaches a page only as text nodes.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("timeline").namespaceURI, tag), attributes, children);
const swatch = (colour, shape = "") =>
  html("span", { class: `swatch ${shape}`, style: `--colour: var(${colour})` });

/** The line that made an origin's blocks, as none or one node. */
const sourceOf = ({ source_line: line, source_text: text }) =>
  line ? [html("div", { class: "source" }, line, " ", html("code", {}, text))] : [];

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const formatCount = (count) => count.toLocaleString("en");

function formatBytes(bytes, decimals = 1) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.95; ++unit) bytes /= 1024;
  if (decimals === 1 && bytes % 1 === 0.25) bytes -= 0.01; // to even, as in the sentences
  return `${bytes.toFixed(unit === 0 ? 0 : decimals)} ${units[unit]}`;
}

/** A plot's inner box, and its scales for a view of ticks [t0, t1) and bytes [a0, a1). */
function frameOf(plot, { t0, t1, a0, a1 }) {
  const [left, top] = [62, 16];
  const width = Math.max(plot.clientWidth - left, 1);
  const height = plot.clientHeight - top - 22;
  return {
    left, top, width, height, t0, t1, a0, a1,
    x: (tick) => left + ((tick - t0) / (t1 - t0)) * width,
    y: (bytes) => top + ((a1 - bytes) / (a1 - a0)) * height,
  };
}

/** The grid lines of bytes, and their names. */
function byteAxisOf({ left, width, height, a0, a1, y }) {
  const nodes = [];
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(((a1 - a0) * 36) / height)));
  for (let line = 0, first = Math.ceil(a0 / step); line < 20; ++line) {
    const bytes = (first + line) * step;
    if (bytes > a1) break;
    const name = formatBytes(bytes, 2).replace(/(\.\d*[1-9])0* |\.0+ /, "$1 ");
    nodes.push(
      svg("line", { class: "grid", x1: left, x2: left + width, y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: left - 6, y: y(bytes) + 4, "text-anchor": "end" }, name));
  }
  return nodes;
}

function showTooltip(event, ...lines) {
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const below = event.clientY + 16;
  const right = document.documentElement.clientWidth - width - 6;
  tooltip.style.left = `${clamp(event.clientX + 14, 6, right)}px`;
  tooltip.style.top = `${below + height < innerHeight ? below : event.clientY - height - 12}px`;
}

/** Sets what stands between backticks as code. */
const withCode = (text) =>
  text.split(/`([^`]*)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));

byId("subject").append(report.subject);
byId("findings").append(...report.findings.map(({ tone, headline, detail }) =>
  html("li", { class: tone }, html("b", {}, headline), " ", html("span", {}, ...withCode(detail)))));

const accountOf = (rows) => rows.map(([name, bytes, meaning]) => html("div", {},
  html("dt", {}, name), html("dd", {}, formatBytes(bytes), html("small", {}, meaning))));

/** A table that shows its first rows, and a button for more. */
function growingTable(headings, items, rowOf, firstRows) {
  const body = html("tbody");
  const more = html("button");
  const addRows = (count) => {
    body.append(...items.slice(body.rows.length, body.rows.length + count).map(rowOf));
    more.textContent = `Show more (${formatCount(items.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === items.length;
  };
  more.onclick = () => addRows(100);
  addRows(firstRows);
  const head = html("thead", {}, html("tr", {}, ...headings.map((text) => html("th", {}, text))));
  return [html("table", {}, head, body), more];
}
