/** Live and resident bytes over the whole trace, with the part that the map shows marked. */
function makeTimeline(onChoose) {
  const plot = byId("timeline-plot");
  const slices = timeline.live.map((bytes, index) =>
    [(index / timeline.live.length) * timeline.end, bytes]);
  const measured = cycles.filter((cycle) => "resident" in cycle);
  const level = (bytes) => (bytes === null ? [] : [[0, bytes]]);
  // Each is a list of [tick, bytes from then on].
  const series = [
    { name: report.budget_bytes ? "live in RAM" : "live", colour: "--type-0", steps: slices },
    { name: "from earlier cycles", colour: "--type-4",
      steps: timeline.outlived.map((bytes, index) => [cycleEnd(index), bytes]), shape: "line" },
    { name: "resident", colour: "--type-2", shape: "line",
      steps: measured.map((cycle) => [cycle.start, cycle.resident]) },
    { name: "floor", colour: "--ink", shape: "line dashed", steps: level(report.floor_bytes) },
    { name: "most reserved", colour: "--type-2", shape: "line dashed",
      steps: level(report.reserved_bytes) },
    { name: "budget", colour: "--warning", shape: "line dashed", steps: level(report.budget_bytes) },
  ].filter(({ steps }) => steps.some(([, bytes]) => bytes > 0));
  const most = series.flatMap(({ steps }) => steps).reduce((a, [, bytes]) => Math.max(a, bytes), 1);
  let frame;

  function pathOf({ colour, shape, steps }) {
    const line = steps.map(([tick, bytes], index) =>
      `${index ? "H" : "M"}${frame.x(tick)}${index ? "V" : " "}${frame.y(bytes)}`).join("") +
      `H${frame.x(timeline.end)}`;
    if (!shape) {
      const d = `${line}V${frame.y(0)}H${frame.left}Z`;
      return svg("path", { d, fill: `var(${colour})`, "fill-opacity": 0.55 });
    }
    const dashed = shape.includes("dashed");
    return svg("path", {
      d: line, fill: "none", stroke: `var(${colour})`,
      "stroke-width": dashed ? 1.2 : 2, "stroke-dasharray": dashed ? "5 4" : "none",
    });
  }

  function draw() {
    frame = frameOf(plot, { t0: 0, t1: timeline.end, a0: 0, a1: most * 1.04 });
    byId("timeline").replaceChildren(...axesOf(frame), ...series.map(pathOf));
  }

  const tickAt = (event) => timeline.end *
    clamp((event.clientX - plot.getBoundingClientRect().left - frame.left) / frame.width, 0, 1);
  plot.onclick = (event) => onChoose(tickAt(event));
  plot.onpointerleave = hideTooltip;
  plot.onpointermove = (event) => {
    const tick = tickAt(event);
    const lines = series.flatMap(({ name, colour, shape, steps }) => {
      const step = steps.findLast(([start]) => start <= tick);
      return step ? html("span", {}, swatch(colour, shape), `${name} ${formatBytes(step[1])}`) : [];
    });
    const when = cycles.length ? `Cycle ${cycles[cycleAt(tick)].number}` : formatTick(tick);
    showTooltip(event, html("b", {}, when), ...lines);
  };
  byId("lines").append(
    ...series.map(({ name, colour, shape }) => html("span", {}, swatch(colour, shape), name)));
  addEventListener("resize", draw);
  draw();

  return {
    mark({ t0, t1 }) {
      const width = t1 - t0 < timeline.end ? Math.max(frame.x(t1) - frame.x(t0), 2) : 0;
      Object.assign(byId("in-view").style, { left: `${frame.x(t0)}px`, width: `${width}px` });
    },
  };
}
