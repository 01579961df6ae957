/** Draws rows of [caller's row, name, function, bytes, is own], with one of them at full width. */
function showFlames(rows, widened = 0) {
  const rowHeight = 20;
  const callees = rows.map(() => []);
  rows.forEach(([caller], row) => row && callees[caller].push(row));
  const frames = [];
  let deepest = 0;

  function addFrame(row, depth, left, width) {
    const [, name, called, bytes, isOwn] = rows[row];
    const text = called && called !== name ? `${name} ${called}` : name;
    const frame = html("div", {
      class: isOwn ? "own" : "", style: `left: ${left}%; width: ${width}%; top: ${depth * rowHeight}px`,
    }, text);
    frame.onclick = () => { hideTooltip(); showFlames(rows, row); };
    frame.onpointerleave = hideTooltip;
    frame.onpointermove = (event) =>
      showTooltip(event, html("b", {}, formatBytes(bytes)), html("span", {}, text));
    frames.push(frame);
    deepest = Math.max(deepest, depth);
  }

  function addCallees(caller, depth, left) {
    for (const row of callees[caller].sort((a, b) => rows[b][3] - rows[a][3])) {
      const width = (100 * rows[row][3]) / rows[widened][3];
      if (width < 0.4) return;
      addFrame(row, depth, left, width);
      addCallees(row, depth + 1, left);
      left += width;
    }
  }

  const callers = [widened];
  while (callers[0] !== 0) callers.unshift(rows[callers[0]][0]);
  callers.forEach((row, depth) => addFrame(row, depth, 0, 100));
  addCallees(widened, callers.length, 0);
  byId("flames").replaceChildren(...frames);
  byId("flames").style.height = `${(deepest + 1) * rowHeight}px`;
}
