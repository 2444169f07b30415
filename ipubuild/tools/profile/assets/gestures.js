// What the mouse, fingers and keys do to a chart.

/** Hovering, clicks and taps. */
function listenForPointing(chart) {
  const { canvas } = chart;
  let chosenBefore = chosen;
  canvas.addEventListener("pointermove", (event) => (event.buttons ? hideTooltip() : pointAt(chart, event)));
  canvas.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideTooltip());
  canvas.addEventListener("click", (event) => {
    const point = chart.pointOf(event);
    if (event.detail > 1) return;
    chosenBefore = { ...chosen };
    if (!point || chart.dragged) return;
    chart.click?.(...point);
    pointAt(chart, event);
  });
  canvas.addEventListener("dblclick", (event) => {
    const point = chart.pointOf(event);
    if (!point || !chart.doubleClick) return;
    // A double click only zooms, so undo what its first click chose.
    choose(chosenBefore);
    chart.doubleClick(...point);
  });
}

function listenForWheel(chart) {
  const onWheel = (event) => {
    const point = chart.pointOf(event);
    if (!point || !(event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    // With Shift, browsers report a vertical scroll as a horizontal one.
    const factor = Math.exp(clamp(event.deltaY || event.deltaX, -40, 40) / 100);
    if (event.shiftKey) chart.y.zoom(factor, point[1]);
    else chart.x.zoom(factor, point[0]);
    chart.redraw();
  };
  chart.canvas.addEventListener("wheel", onWheel, { passive: false });
}

/** Fingers that are closer than this along an axis do not zoom it. */
const LEAST_PINCH_PIXELS = 40;

/** Zooms about the finger that stays, so that what lies under the moving one follows it. */
function pinch(axis, staying, from, to) {
  const [before, after] = [Math.abs(from - staying), Math.abs(to - staying)];
  if (Math.min(before, after) >= LEAST_PINCH_PIXELS) axis.zoom(before / after, axis.value(staying));
}

/** One pointer pans, and two zoom. */
function listenForDrags(chart) {
  const { canvas, x, y } = chart;
  const grips = new Map();
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    grips.set(event.pointerId, chart.pixelOf(event));
    chart.dragged = grips.size > 1;
    canvas.setPointerCapture(event.pointerId);
  });
  for (const end of ["pointerup", "pointercancel"]) canvas.addEventListener(end, (event) => grips.delete(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    const [from, to] = [grips.get(event.pointerId), chart.pixelOf(event)];
    if (!from || (!chart.dragged && Math.hypot(to.x - from.x, to.y - from.y) < 4)) return;
    const [, staying] = [...grips].find(([id]) => id !== event.pointerId) ?? [];
    if (staying) {
      pinch(x, staying.x, from.x, to.x);
      pinch(y, staying.y, from.y, to.y);
    } else {
      x.pan(x.value(from.x) - x.value(to.x));
      y.pan(y.value(from.y) - y.value(to.y));
    }
    grips.set(event.pointerId, to);
    chart.dragged = true;
    chart.redraw();
  });
  // One finger may scroll the page, but the browser must not take a pinch for a scroll.
  canvas.addEventListener("touchmove", (event) => event.touches.length > 1 && event.cancelable && event.preventDefault(), { passive: false });
}

function listenForKeys(chart) {
  const { canvas, x, y } = chart;
  const up = chart.upwards ? 1 : -1;
  const keys = {
    "+": () => x.zoom(0.5),
    "=": () => x.zoom(0.5),
    "-": () => x.zoom(2),
    "]": () => y.zoom(0.5),
    "[": () => y.zoom(2),
    0: () => chart.showAll(),
    ArrowLeft: () => x.pan(-x.span / 5),
    ArrowRight: () => x.pan(x.span / 5),
    ArrowUp: () => y.pan((up * y.span) / 5),
    ArrowDown: () => y.pan((-up * y.span) / 5),
  };
  canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
    chart.redraw();
  });
}
