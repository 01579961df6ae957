// Fills in the sentences and the tables, and starts the two plots.

byId("account").append(...accountOf(report.rows));

/** Makes a click on `control` pick out the pieces that pass `test`, and the next one undo that. */
function pickOnClick(map, control, test) {
  control.onclick = () => {
    const wasOn = control.getAttribute("aria-pressed") === "true";
    document.querySelector('[aria-pressed="true"]')?.setAttribute("aria-pressed", false);
    control.setAttribute("aria-pressed", !wasOn);
    map.pick(wasOn ? null : test);
    if (!wasOn) byId("blocks").scrollIntoView({ behavior: "smooth", block: "nearest" });
  };
  return control;
}

const isSameOrigin = (a, b) =>
  ["label", "array_type", "source_line", "source_text"].every((key) => a[key] === b[key]);

/**
 * Columns are [heading, cell of a share]. A share with a `piece` stands for that block alone, and
 * one with `parts` for all of those shares.
 */
function addTable(map, section, shares, weigh, columns, firstRows) {
  if (shares.length === 0) return;
  const heaviest = shares.reduce((most, share) => Math.max(most, weigh(share)), 1);
  const rowOf = (share) => {
    const { label, array_type: type, piece, parts = [share], remark = type } = share;
    const colour =
      piece === undefined ? kinds.colourOf(type) : kinds.list[kinds.ofPiece[piece]].colour;
    const bar = `--colour: var(${colour}); width: ${(100 * weigh(share)) / heaviest}%`;
    const name = label || (share.source_line ? "" : "no label");
    const row = html("tr", {},
      html("td", {}, html("span", {}, name), html("small", {}, remark), ...sourceOf(share),
        html("div", { class: "bar", style: bar })),
      ...columns.map(([, cell]) => html("td", {}, cell(share))));
    const isPicked = []; // for each origin, once it has been asked about
    return pickOnClick(map, row, (index) => {
      if (piece !== undefined) return index === piece;
      const origin = pieces.origin[index];
      return isPicked[origin] ??= parts.some((part) => isSameOrigin(part, origins[origin]));
    });
  };
  const headings = ["Made by", ...columns.map(([heading]) => heading)];
  section.append(...growingTable(headings, shares, rowOf, firstRows));
}

const sizeColumn = ["Size", (share) => formatBytes(share.bytes)];
const countColumn = (heading, key) => [heading, (share) => formatCount(share[key])];

function showPeak(map) {
  const section = byId("at-peak");
  const { peak } = timeline;
  const total = report.at_peak.reduce((sum, share) => sum + share.bytes, 0);
  const when = cycles.length ? `in cycle ${cycles[cycleAt(peak)].number}` : `at ${formatTick(peak)}`;
  section.append(html("p", {}, `${formatBytes(total)} ${when}, largest first.`));
  const columns = [sizeColumn, ["Share", (share) => `${((100 * share.bytes) / total).toFixed(1)}%`]];
  let shares = report.at_peak;
  if (origins.some((origin) => origin.label || origin.source_line)) {
    columns.unshift(countColumn("Blocks", "blocks"));
  } else { // without labels to group by, single blocks say more
    shares = [...pieces.size.keys()]
      .filter((piece) => pieces.lower[piece] <= peak && peak < pieces.upper[piece])
      .map((piece) => ({ ...origins[pieces.origin[piece]], label: `Block ${pieces.id[piece]}`,
                         bytes: pieces.size[piece], piece }))
      .sort((a, b) => b.bytes - a.bytes);
  }
  addTable(map, section, shares, (share) => share.bytes, columns, 12);
}

const causeNames = {
  graph: "A retained graph", view: "Pinned by views", kept: "Kept outputs", cache: "A growing cache",
};

/** The survivors, with one row for all that leak for the same known cause. */
function groupedSurvivors() {
  const groups = report.growth.filter(({ cause }) => cause in causeNames).map((growth) => {
    const parts = report.survivors.filter(({ cause }) => cause === growth.cause);
    const sum = (key) => parts.reduce((total, part) => total + part[key], 0);
    return { ...growth, parts, label: causeNames[growth.cause],
             remark: parts.length > 1 ? `made in ${parts.length} places` : growth.label,
             blocks: sum("blocks"), bytes: sum("bytes"), growth_bytes: sum("growth_bytes") };
  });
  return [...groups, ...report.survivors.filter(({ cause }) => !(cause in causeNames))]
    .sort((a, b) => b.growth_bytes - a.growth_bytes);
}

function showSurvivors(map) {
  const section = byId("survivors");
  const isJudged = report.findings.some(({ topic }) => topic === "growth" || topic === "steady");
  // What leaks to disk has no rows, so a row that holds still says nothing.
  const isHidden = report.on_disk_bytes && report.findings.some(({ topic }) => topic === "growth");
  const otherwise = isJudged && !isHidden ? "steady" : "unknown";
  const trend = ({ growth_bytes: growth, cause }) => growth
    ? html("b", { class: "growing" }, `+${formatBytes(growth)}`) : cause ?? otherwise;
  let summary = "This takes a trace of two cycles or more.";
  if (cycles.length > 1) {
    const outlived = timeline.outlived.at(-1);
    summary = `${outlived ? formatBytes(outlived) : "Nothing"} was still live when cycle ` +
      `${cycles.at(-1).number} began.${isJudged ? "" : " More cycles would show if that grows."}`;
  }
  section.append(html("p", {}, summary));
  addTable(map, section, groupedSurvivors(), (share) => share.bytes,
    [countColumn("Blocks", "blocks"), sizeColumn, ["Each cycle", trend]], 5);
}

function showPageUsers(map) {
  const section = byId("page-users");
  const lately = `in the last ${timeline.warm_cycles} cycles`;
  let summary = "This takes a workspace's recording of four cycles or more.";
  if (timeline.warm_cycles > 0) {
    summary = report.page_users.length
      ? `The blocks that needed pages ${lately}, in units of 2 MiB. Fresh pages fault; moved ones do not.`
      : `No block needed a fresh or a moved page ${lately}.`;
  }
  section.append(html("p", {}, summary));
  addTable(map, section, report.page_users, (share) => share.pages_committed + share.pages_moved,
    [countColumn("Fresh", "pages_committed"), countColumn("Moved", "pages_moved")], 5);
}

if (report.at_peak.length === 0) {
  for (const card of document.querySelectorAll(".card")) card.hidden = true;
} else {
  const overview = makeTimeline((tick) => map.showCycleAt(tick));
  const map = makeBlockMap(overview.mark);
  byId("types").append(...kinds.list.slice(0, 40).map(({ name, colour }, kind) => pickOnClick(
    map, html("button", {}, swatch(colour), name), (index) => kinds.ofPiece[index] === kind)));
  if (pieces.planned) byId("map-hint").append(" Blocks without an offset were placed by the planner.");
  if (pieces.left_out) {
    byId("map-hint").append(
      ` The ${formatCount(pieces.left_out)} smallest blocks are counted but not drawn.`);
  }
  showPeak(map);
  showSurvivors(map);
  showPageUsers(map);
}
