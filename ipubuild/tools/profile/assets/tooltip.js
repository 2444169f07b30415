// The tooltip, which describes what lies under the pointer now, even if the chart has moved since the pointer did.

let pointer = null;

/** Follows a chart from the place of this event. */
function pointAt(chart, { clientX, clientY }) {
  pointer = { chart, clientX, clientY };
  refreshTooltip();
}

function hideTooltip() {
  pointer = null;
  refreshTooltip();
}

function refreshTooltip() {
  const point = pointer?.chart.pointOf(pointer);
  const lines = point && pointer.chart.describe?.(...point);
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.map((line) => element("div", { textContent: line })));
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size)}px`;
  tooltip.style.left = tooltip.style.top = "0";
  const { offsetWidth, offsetHeight } = tooltip;
  tooltip.style.left = beside(pointer.clientX, offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = beside(pointer.clientY, offsetHeight, innerHeight);
}

// A finger never leaves a chart as a mouse does, so the next touch hides what a tap showed.
document.addEventListener("pointerdown", hideTooltip);
document.addEventListener("scroll", refreshTooltip);
