// What all parts of a trace's page share.

const { timeline, pieces, origins } = report;
const { cycles } = timeline;

const formatTick = (tick) => String(BigInt(timeline.origin) + BigInt(Math.round(tick)));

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

/** Grid lines and their names: bytes upwards, and cycles or ticks across. */
function axesOf(frame) {
  const { left, top, width, height, t0, t1, x } = frame;
  const nodes = byteAxisOf(frame);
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

function hideTooltip() {
  byId("tooltip").hidden = byId("outline").hidden = true;
}
