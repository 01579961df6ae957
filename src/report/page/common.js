// What all parts of the page share. Users' text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const { timeline, pieces, origins } = report;
const { cycles } = timeline;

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
const formatTick = (tick) => String(BigInt(timeline.origin) + BigInt(Math.round(tick)));

function formatBytes(bytes, decimals = 1) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.95; ++unit) bytes /= 1024;
  if (decimals === 1 && bytes % 1 === 0.25) bytes -= 0.01; // to even, as in the sentences
  return `${bytes.toFixed(unit === 0 ? 0 : decimals)} ${units[unit]}`;
}

/** The index of the cycle that a tick lies in, or 0. */
function cycleAt(tick) {
  let [first, end] = [0, cycles.length];
  while (end - first > 1) {
    const middle = (first + end) >> 1;
    if (cycles[middle].start <= tick) first = middle;
    else end = middle;
  }
  return first;
}
const cycleEnd = (index) => cycles[index + 1]?.start ?? timeline.end;

/** A colour for each array type, or for each kind of lifetime if the trace has no types. */
const kinds = (() => {
  const types = [...new Set(origins.map((origin) => origin.array_type))].sort();
  if (types.some(Boolean)) {
    // PyTorch's four keep their colours from one page to the next.
    const usual = ["forward", "saved for backward", "backward", "optimizer"];
    const others = types.filter((type) => type && !usual.includes(type));
    const order = [...(types.some((type) => usual.includes(type)) ? usual : []), ...others];
    const list = order
      .map((name, index) => ({ name, colour: `--type-${index % 9}` }))
      .filter(({ name }) => types.includes(name));
    const indices = new Map(list.map(({ name }, index) => [name, index]));
    if (types.includes("")) indices.set("", list.push({ name: "other", colour: "--untyped" }) - 1);
    return {
      list,
      ofPiece: pieces.origin.map((origin) => indices.get(origins[origin].array_type)),
      colourOf: (type) => list[indices.get(type)].colour,
    };
  }
  const cycleTicks = timeline.end / Math.max(cycles.length, 1);
  const kindOf = (lower, upper) => {
    if (cycles.length > 1 && upper > cycleEnd(cycleAt(lower))) return 2;
    return upper - lower > cycleTicks / 10 ? 1 : 0;
  };
  const names = ["short-lived", "long-lived", "outlives its cycle"];
  return {
    list: names.slice(0, cycles.length > 1 ? 3 : 2)
      .map((name, index) => ({ name, colour: `--type-${index}` })),
    ofPiece: pieces.lower.map((lower, index) => kindOf(lower, pieces.upper[index])),
    colourOf: () => "--type-0",
  };
})();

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

/** Grid lines and their names: bytes upwards, and cycles or ticks across. */
function axesOf({ left, top, width, height, t0, t1, a0, a1, x, y }) {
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
  const marks = [];
  if (cycles.length > 1) {
    const [first, last] = [cycleAt(t0), cycleAt(t1)];
    const every = 2 ** Math.max(0, Math.ceil(Math.log2(((last - first) * 70) / width)));
    for (let index = first - (first % every); index <= last; index += every) {
      if (index >= first) marks.push([cycles[index].start, `cycle ${cycles[index].number}`]);
    }
  } else {
    const least = Math.max(1, ((t1 - t0) * 110) / width);
    const power = 10 ** Math.floor(Math.log10(least));
    const every = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
    for (let line = 0; line < 20; ++line) {
      const tick = (Math.ceil(t0 / every) + line) * every;
      if (tick < t1) marks.push([tick, formatTick(tick)]);
    }
  }
  let free = left + width;
  for (const [tick, name] of marks.reverse()) {
    const at = Math.max(x(tick), left);
    if (tick >= t0) {
      nodes.push(svg("line", { class: "grid", x1: at, x2: at, y1: top, y2: top + height + 5 }));
    }
    if (at + 6.5 * name.length > free) continue;
    nodes.push(svg("text", { x: at + 2, y: top + height + 17 }, name));
    free = at;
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

function hideTooltip() {
  byId("tooltip").hidden = byId("outline").hidden = true;
}
