/** The blocks as rectangles, with pan, zoom and hover. `onView` hears of each new view. */
function makeBlockMap(onView) {
  const canvas = byId("map");
  const plot = byId("map-plot");
  const context = canvas.getContext("2d");
  const [lower, upper, size, offset] =
    [pieces.lower, pieces.upper, pieces.size, pieces.offset].map((all) => Float64Array.from(all));
  const highest = size.reduce((most, bytes, index) => Math.max(most, offset[index] + bytes), 1);
  const cycleTicks = timeline.end / Math.max(cycles.length, 1);

  let view, frame, image, shades;
  let place, top = 1, foldedFor; // from foldAddresses, and its cycles
  let picked = null; // if set, a flag for each piece; the others fade
  let isDue = false;

  /** For each kind, as pixels: its fill and edge, and both again faded. */
  function mixShades() {
    const style = getComputedStyle(canvas);
    const channels = (name) =>
      style.getPropertyValue(name).match(/\w\w/g).map((hex) => parseInt(hex, 16));
    const ground = channels("--card");
    return kinds.list.map(({ colour }) => [1, 0.55, 0.16, 0.08].map((weight) => {
      const mixed = channels(colour).map((part, at) => part * weight + ground[at] * (1 - weight));
      return new Int32Array(Uint8ClampedArray.of(...mixed, 255).buffer)[0];
    }));
  }

  const pixelAt = (position, most) =>
    (position < 0 ? 0 : position > most ? most : position + 0.5) | 0;

  // Setting pixels costs about the canvas's area however many blocks there are, which a call of
  // fillRect for each would not.
  function paint(pixels, place) {
    const { width, height } = image;
    const { t0, t1, a0, a1 } = view;
    const [xScale, yScale] = [width / (t1 - t0), height / (a1 - a0)];
    pixels.fill(0);
    let spare = width * height; // for rounding up the pieces that are thinner than a pixel
    for (let index = 0; index < size.length; ++index) {
      const end = place[index] + size[index];
      if (upper[index] <= t0 || lower[index] >= t1 || end <= a0 || place[index] >= a1) continue;
      const x0 = pixelAt((lower[index] - t0) * xScale, width - 1);
      const y0 = pixelAt((a1 - end) * yScale, height - 1);
      const wide = pixelAt((upper[index] - t0) * xScale, width) - x0;
      const high = pixelAt((a1 - place[index]) * yScale, height) - y0;
      const isPicked = picked !== null && picked[index];
      const shade = shades[kinds.ofPiece[index]];
      const fade = picked === null || isPicked ? 0 : 2;
      if (wide > 0 && high > 0) {
        const hasEdge = wide > 3 && high > 3;
        for (let row = 0, at = y0 * width + x0; row < high; ++row, at += width) {
          const colour = shade[fade + (hasEdge && row === 0 ? 1 : 0)];
          if (wide > 32) pixels.fill(colour, at, at + wide);
          else for (let x = at; x < at + wide; ++x) pixels[x] = colour;
          if (hasEdge) pixels[at + wide - 1] = shade[fade + 1];
        }
      } else if (spare > 0) {
        const length = Math.max(wide, high, 1);
        const stride = wide > 0 ? 1 : width;
        spare -= length;
        for (let step = 0, at = y0 * width + x0; step < length; ++step, at += stride) {
          if (pixels[at] === 0 || isPicked) pixels[at] = shade[fade];
        }
      }
    }
    context.putImageData(image, 0, 0);
  }

  function draw() {
    isDue = false;
    frame = frameOf(plot, view);
    const [width, height] = [frame.width, frame.height]
      .map((length) => Math.max(1, Math.round(length * Math.min(devicePixelRatio, 2))));
    if (image?.width !== width || image.height !== height) {
      Object.assign(canvas, { width, height });
      for (const side of ["left", "top", "width", "height"]) {
        canvas.style[side] = `${frame[side]}px`;
      }
      image = context.createImageData(width, height);
    }
    paint(new Int32Array(image.data.buffer), place);
    const nodes = axesOf(frame);
    const peak = timeline.peak + 0.5;
    if (peak >= view.t0 && peak <= view.t1) {
      const x = frame.x(peak);
      const at = Math.min(x, frame.left + frame.width - 16);
      nodes.push(
        svg("line", { class: "peak", x1: x, x2: x, y1: frame.top, y2: frame.top + frame.height }),
        svg("text", { class: "mark", x: at, y: 10, "text-anchor": "middle" }, "peak"));
    }
    byId("map-axes").replaceChildren(...nodes);
    onView(view);
  }

  function redraw() {
    if (!isDue) requestAnimationFrame(draw);
    isDue = true;
  }

  function show(t0, ticks, a0 = 0, bytes = top) {
    t0 = clamp(t0, 0, timeline.end - ticks);
    const shown = [cycleAt(t0), cycleAt(Math.ceil(t0 + ticks) - 1)];
    if (String(shown) !== foldedFor) {
      const [low, part] = [a0 / top, bytes / top];
      ({ place, top } = foldAddresses({ lower, upper, size, offset, top: highest }, ...shown));
      [a0, bytes, foldedFor] = [low * top, part * top, String(shown)];
    }
    a0 = clamp(a0, 0, top - bytes);
    view = { t0, t1: t0 + ticks, a0, a1: a0 + bytes };
    hideTooltip();
    redraw();
  }

  /** Shows the cycle of a tick, after the two before it where there is room. */
  function showCycleAt(tick) {
    if (cycles.length < 2) return show(0, timeline.end);
    const count = Math.min(plot.clientWidth > 700 ? 3 : 1, cycles.length);
    const first = clamp(cycleAt(tick) - count + 1, 0, cycles.length - count);
    const [start, end] = [cycles[first].start, cycleEnd(first + count - 1)];
    show(start, Math.max(end - start, 1));
  }

  /** Keeps the point at fractions (x, y) in place. Addresses zoom once a cycle fills the width. */
  function zoom(factor, x = 0.5, y = 0.5, addressesAlone = false) {
    const [ticks, bytes] = [view.t1 - view.t0, view.a1 - view.a0];
    const fewestTicks = Math.max(1, timeline.end * 1e-12);
    const newTicks = addressesAlone ? ticks : clamp(ticks / factor, fewestTicks, timeline.end);
    const keepsBytes = factor > 1 && !addressesAlone && ticks > cycleTicks;
    const fewestBytes = Math.min(top, Math.max(16, top * 1e-12));
    const newBytes = keepsBytes ? bytes : clamp(bytes / factor, fewestBytes, top);
    show(view.t0 + x * (ticks - newTicks), newTicks,
         view.a0 + (1 - y) * (bytes - newBytes), newBytes);
  }

  /** By fractions of the view. */
  function pan(right, up) {
    const [ticks, bytes] = [view.t1 - view.t0, view.a1 - view.a0];
    show(view.t0 + right * ticks, ticks, view.a0 + up * bytes, bytes);
  }

  function fractionsOf({ clientX, clientY }) {
    const box = canvas.getBoundingClientRect();
    return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  }

  /** The largest piece within some pixels of a point of the view, or -1. */
  function pieceNear([x, y], pixels) {
    const [ticks, bytes] = [view.t1 - view.t0, view.a1 - view.a0];
    const [tick, across] = [view.t0 + x * ticks, (pixels * ticks) / frame.width];
    const [address, up] = [view.a1 - y * bytes, (pixels * bytes) / frame.height];
    return size.findIndex((length, index) =>
      lower[index] <= tick + across && upper[index] > tick - across &&
      place[index] <= address + up && place[index] + length > address - up);
  }

  function hover(event) {
    let index = pieceNear(fractionsOf(event), 0);
    if (index < 0) index = pieceNear(fractionsOf(event), 2);
    if (index < 0) return hideTooltip();
    const kind = kinds.list[kinds.ofPiece[index]];
    const origin = origins[pieces.origin[index]];
    const made = pieces.cycle ? `made in cycle ${pieces.cycle[index]}, ` : "";
    showTooltip(event,
      html("b", {}, origin.label || `Block ${pieces.id[index]}`),
      ...sourceOf(origin),
      html("span", {}, swatch(kind.colour), `${formatBytes(size[index])}, ${kind.name}`),
      html("small", {}, `${made}live from ${formatTick(lower[index])} to ${formatTick(upper[index])}`),
      html("small", {}, `id ${pieces.id[index]}, at offset ${formatCount(offset[index])}`));
    const left = frame.x(Math.max(lower[index], view.t0));
    const high = frame.y(Math.min(place[index] + size[index], view.a1));
    Object.assign(byId("outline").style, {
      left: `${left}px`,
      top: `${high}px`,
      width: `${frame.x(Math.min(upper[index], view.t1)) - left}px`,
      height: `${frame.y(Math.max(place[index], view.a0)) - high}px`,
    });
    byId("outline").hidden = false;
  }

  const pressed = new Map(); // where each finger, or the mouse, was last
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pressed.set(event.pointerId, fractionsOf(event));
    hover(event);
  };
  canvas.onpointermove = (event) => {
    const before = pressed.get(event.pointerId);
    if (!before) return hover(event);
    const now = fractionsOf(event);
    pressed.set(event.pointerId, now);
    const other = [...pressed.values()].find((point) => point !== now);
    if (!other) return pan(before[0] - now[0], now[1] - before[1]);
    const apart = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 0.01);
    zoom(apart(now) / apart(before), ...other);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => pressed.delete(event.pointerId);
  canvas.onpointerleave = (event) => event.pointerType === "touch" || hideTooltip();
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const distance = (event.deltaY || event.deltaX) * (event.deltaMode === 0 ? 1 : 30);
    if (!event.shiftKey && Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      return pan(event.deltaX / frame.width, 0);
    }
    zoom(Math.exp(-distance * (event.ctrlKey ? 0.01 : 0.003)), ...fractionsOf(event), event.shiftKey);
  }, { passive: false });
  canvas.onkeydown = (event) => {
    const action = {
      ArrowLeft: () => pan(-0.1, 0), ArrowRight: () => pan(0.1, 0),
      ArrowDown: () => pan(0, -0.1), ArrowUp: () => pan(0, 0.1),
      "+": () => zoom(2), "-": () => zoom(0.5),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  byId("show-peak").onclick = () => showCycleAt(timeline.peak);
  byId("show-all").onclick = () => show(0, timeline.end);
  byId("zoom-in").onclick = () => zoom(2);
  byId("zoom-out").onclick = () => zoom(0.5);
  addEventListener("resize", redraw);
  addEventListener("scroll", hideTooltip);
  matchMedia("(prefers-color-scheme: dark)").onchange = () => {
    shades = mixShades();
    redraw();
  };

  shades = mixShades();
  showCycleAt(timeline.peak);
  draw();
  return {
    showCycleAt,
    /** Fades all but the pieces whose index passes the test; with null, none. */
    pick(test) {
      picked = test && Uint8Array.from(size, (_, index) => test(index));
      redraw();
    },
  };
}
