// The plot of memory over time: a band for each process, stacked, in the colour of its group.

const colourOfGroup = (index) => `--type-${index % 9}`;
const hideTooltip = () => { byId("tooltip").hidden = true; };

function formatSeconds(seconds) {
  const [unit, name] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]]
    .find(([size]) => seconds >= 2 * size || size === 1);
  return `${Number((seconds / unit).toFixed(2))} ${name}`;
}

function timeAxisOf({ left, top, width, height, t1, x }) {
  const steps = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600,
                 7200, 21600, 43200, 86400];
  const least = (t1 * 80) / width;
  const step = steps.find((size) => size >= least) ?? 86400 * Math.ceil(least / 86400);
  const nodes = [];
  for (let index = 0; x(index * step) < left + width - 40; ++index) {
    const at = x(index * step);
    nodes.push(svg("line", { class: "grid", x1: at, x2: at, y1: top, y2: top + height + 5 }),
      svg("text", { x: at + 2, y: top + height + 17 }, formatSeconds(index * step)));
  }
  return nodes;
}

function showProcesses() {
  const plot = byId("job-plot");
  const points = report.groups[0].bytes_over_time.length;
  let sums = new Array(points).fill(0);
  const bands = report.groups.flatMap(({ title, processes }, group) =>
    processes.map((process, member) => {
      const lower = sums;
      sums = sums.map((sum, point) => sum + process.bytes_over_time[point]);
      return { ...process, title, colour: colourOfGroup(group), member, lower, upper: sums };
    }));
  const highest = Math.max(...sums, 1);
  const showsLimit = report.limit_bytes > 0 && report.limit_bytes < 4 * highest;
  if (!showsLimit) byId("plot-hint").append(` The limit, ${formatBytes(report.limit_bytes)}, is far above.`);
  let frame;

  function pathOf({ colour, member, lower, upper }) {
    const edge = (values) => values.map((bytes, point) =>
      `${frame.x((point / (points - 1)) * report.seconds).toFixed(1)} ${frame.y(bytes).toFixed(1)}`);
    return svg("path", { d: `M${[...edge(upper), ...edge(lower).reverse()].join("L")}Z`,
                         fill: `var(${colour})`, "fill-opacity": member % 2 ? 0.55 : 0.8 });
  }

  function draw() {
    const most = Math.max(highest, showsLimit ? report.limit_bytes : 0);
    frame = frameOf(plot, { t0: 0, t1: report.seconds, a0: 0, a1: most * 1.04 });
    const nodes = [...byteAxisOf(frame), ...timeAxisOf(frame), ...bands.map(pathOf)];
    if (showsLimit) {
      const y = frame.y(report.limit_bytes);
      nodes.push(svg("line", { class: "limit", x1: frame.left, x2: frame.left + frame.width, y1: y, y2: y }),
        svg("text", { class: "death", x: frame.left + 4, y: y - 5 }, `limit: ${formatBytes(report.limit_bytes)}`));
    }
    for (const { ending, end_seconds: end } of bands) {
      if (!ending.endsWith("out_of_memory")) continue;
      nodes.push(svg("text", { class: "death", x: frame.x(end), y: frame.top - 2, "text-anchor": "end" }, "killed \u25BE"));
    }
    byId("timeline").replaceChildren(...nodes);
  }

  plot.onpointerleave = hideTooltip;
  plot.onpointermove = (event) => {
    const share = (event.clientX - plot.getBoundingClientRect().left - frame.left) / frame.width;
    const point = Math.round(clamp(share, 0, 1) * (points - 1));
    const lines = bands.filter((band) => band.bytes_over_time[point] > 0)
      .sort((a, b) => b.bytes_over_time[point] - a.bytes_over_time[point]).slice(0, 12)
      .map(({ title, process, colour, bytes_over_time: bytes }) =>
        html("span", {}, swatch(colour), `${formatBytes(bytes[point])} ${title} (${process})`));
    const when = formatSeconds((point / (points - 1)) * report.seconds);
    showTooltip(event, html("b", {}, `${formatBytes(sums[point])} at ${when}`), ...lines);
  };
  addEventListener("resize", draw);
  draw();
}
