// What was live at the peak and at the end, in the whole job or in the group that is chosen.

const momentNames = { at_peak: "at the peak", at_end: report.is_running ? "now" : "at the end" };
const kindNames = {
  large: "large blocks", small: "small blocks", objects: "Python's objects", mappings: "mappings",
};
const leaking = new Set(report.growth
  .filter(({ cause }) => cause !== "stopped" && cause !== "temporary").map((pile) => pile.source_line));

function showLines(scope, moment, colour) {
  const lines = scope[moment];
  const rowOf = (line) => {
    const maker = line.made_in === line.source_line ? "" : `, by way of ${line.made_in}`;
    const bar = `--colour: var(${colour}); width: ${(100 * line.bytes) / lines[0].bytes}%`;
    return html("tr", {},
      html("td", { title: line.file }, ...sourceOf(line), html("small", {}, kindNames[line.kind] + maker),
        html("div", { class: "bar", style: bar })),
      html("td", {}, formatCount(line.blocks)),
      html("td", { class: leaking.has(line.source_line) ? "growing" : "" }, formatBytes(line.bytes)));
  };
  const whose = scope === report ? "" : `, in ${scope.title}`;
  byId(moment).replaceChildren(html("h2", {}, `Live ${momentNames[moment]}${whose}`),
    ...growingTable(["Made at", "Blocks", "Size"], lines, rowOf, 6),
    html("dl", {}, ...accountOf(scope[`rows_${moment}`] ?? [])));
}

function showScope(scope, colour) {
  for (const moment of Object.keys(momentNames)) {
    showLines(scope, moment, colour);
    byId(`flames-${moment}`).onclick = () => {
      for (const other of Object.keys(momentNames))
        byId(`flames-${other}`).setAttribute("aria-pressed", other === moment);
      showFlames(scope[`flames_${moment}`]);
    };
  }
  byId("flames-at_peak").click();
}

showProcesses();
showScope(report, "--type-0");
if (report.groups.length > 1) {
  byId("plot-hint").append(" Click a name to see only those processes below.");
  const buttons = report.groups.map((group, index) => {
    const count = group.processes.length > 1 ? `${group.processes.length} \u00D7 ` : "";
    const button = html("button", {}, swatch(colourOfGroup(index)), count + group.title);
    button.onclick = () => {
      const wasOn = button.getAttribute("aria-pressed") === "true";
      for (const other of buttons) other.setAttribute("aria-pressed", other === button && !wasOn);
      showScope(wasOn ? report : group, colourOfGroup(wasOn ? 0 : index));
    };
    return button;
  });
  byId("groups").append(...buttons);
}
