// What the charts share: a canvas with two axes that zoom and pan, the theme's colours, and the tooltip.

/** The part of a range that is in view, and the pixels that it lies on. */
class Axis {
  constructor(min, max, leastSpan = 1) {
    Object.assign(this, { min, max: Math.max(max, min + 1), leastSpan, firstPixel: 0, lastPixel: 1 });
    this.showAll();
  }

  get span() {
    return this.high - this.low;
  }

  show(low, high) {
    const span = Math.min(Math.max(high - low, this.leastSpan), this.max - this.min);
    this.low = clamp((low + high - span) / 2, this.min, this.max - span);
    this.high = this.low + span;
  }

  showAll() {
    this.show(this.min, this.max);
  }

  zoom(factor, about = this.low + this.span / 2) {
    const scale = Math.max(factor, this.leastSpan / this.span);
    this.show(about - (about - this.low) * scale, about + (this.high - about) * scale);
  }

  pan(distance) {
    this.show(this.low + distance, this.high + distance);
  }

  pixel(value) {
    return this.firstPixel + ((value - this.low) / this.span) * (this.lastPixel - this.firstPixel);
  }

  value(pixel) {
    return this.low + ((pixel - this.firstPixel) / (this.lastPixel - this.firstPixel)) * this.span;
  }

  /** Round values in view, at least `gap` pixels apart. */
  ticks(gap, base = 10) {
    const least = Math.max(1, (this.span * gap) / Math.max(1, Math.abs(this.lastPixel - this.firstPixel)));
    const power = base ** Math.floor(Math.log(least) / Math.log(base));
    const step = (base === 10 ? [1, 2, 5, 10] : [1, 2, 4]).map((multiple) => multiple * power).find((multiple) => multiple >= least);
    const ticks = [];
    for (let value = Math.ceil(this.low / step) * step + 0; value <= this.high; value += step) ticks.push(value);
    return ticks;
  }
}

const charts = [];
const colours = new Map();

/** A colour of style.css, as `[red, green, blue]`. */
function rgb(name) {
  if (!colours.has(name)) {
    const probe = document.body.appendChild(document.createElement("i"));
    probe.style.color = `var(--${name})`;
    colours.set(name, getComputedStyle(probe).color.match(/[\d.]+/g).slice(0, 3).map(Number));
    probe.remove();
  }
  return colours.get(name);
}

const colour = (name, opacity = 1) => `rgb(${rgb(name).join(" ")} / ${opacity})`;

function redrawAll() {
  colours.clear();
  for (const chart of charts) chart.redraw();
}

/** Shows lines of plain text beside the pointer, or nothing if there are none. */
function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.map((line) => Object.assign(document.createElement("div"), { textContent: line })));
  const beside = (at, size, room) => `${Math.max(0, at + 14 + size < room ? at + 14 : at - 14 - size)}px`;
  tooltip.style.left = tooltip.style.top = "0";
  tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, document.documentElement.clientWidth);
  tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight);
}

/** A subclass has `draw()`, and may have `describe`, `click` and `doubleClick`, which take values on the axes. */
class Chart {
  constructor(id, x, y, { top = 6, bottom = 22, upwards = false } = {}) {
    Object.assign(this, { canvas: byId(id), x, y, top, margin: bottom, upwards, left: 64 });
    this.pen = this.canvas.getContext("2d");
    charts.push(this);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    this.canvas.addEventListener("pointermove", (event) => {
      const point = this.pointOf(event);
      showTooltip(event, point && !event.buttons ? this.describe?.(...point) : null);
    });
    this.canvas.addEventListener("pointerleave", (event) => showTooltip(event, null));
    this.canvas.addEventListener("click", (event) => {
      const point = this.pointOf(event);
      if (point && !this.dragged && event.detail < 2) this.click?.(...point);
    });
    this.canvas.addEventListener("dblclick", (event) => {
      const point = this.pointOf(event);
      if (point) this.doubleClick?.(...point);
    });
  }

  pointOf({ offsetX, offsetY }) {
    const inside = offsetX >= this.left && offsetX < this.right && offsetY >= this.top && offsetY < this.bottom;
    return inside ? [this.x.value(offsetX + 0.5), this.y.value(offsetY + 0.5)] : null;
  }

  /** Draws once in the next frame, however often it is asked. */
  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.layOut();
      if (this.right > this.left) this.draw();
    });
  }

  layOut() {
    const { canvas, pen, x, y } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
    pen.textBaseline = "middle";
    [this.right, this.bottom] = [canvas.clientWidth, canvas.clientHeight - this.margin];
    [x.firstPixel, x.lastPixel] = [this.left, this.right];
    [y.firstPixel, y.lastPixel] = this.upwards ? [this.bottom, this.top] : [this.top, this.bottom];
  }

  makeZoomable() {
    const { canvas, x, y } = this;
    const onWheel = (event) => {
      const point = this.pointOf(event);
      if (!point || !(event.ctrlKey || event.metaKey || event.shiftKey)) return;
      event.preventDefault();
      // With Shift, browsers report a vertical scroll as a horizontal one.
      const factor = Math.exp(clamp(event.deltaY || event.deltaX, -40, 40) / 100);
      if (event.shiftKey) y.zoom(factor, point[1]);
      else x.zoom(factor, point[0]);
      this.redraw();
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      this.grip = event;
      this.dragged = false;
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      const [across, down] = [this.grip.clientX - event.clientX, this.grip.clientY - event.clientY];
      if (!this.dragged && Math.hypot(across, down) < 4) return;
      x.pan(x.value(across) - x.value(0));
      y.pan(y.value(down) - y.value(0));
      [this.grip, this.dragged] = [event, true];
      this.redraw();
    });
    const up = this.upwards ? 1 : -1;
    const keys = {
      "+": () => x.zoom(0.5),
      "=": () => x.zoom(0.5),
      "-": () => x.zoom(2),
      "]": () => y.zoom(0.5),
      "[": () => y.zoom(2),
      0: () => this.showAll(),
      ArrowLeft: () => x.pan(-x.span / 5),
      ArrowRight: () => x.pan(x.span / 5),
      ArrowUp: () => y.pan((up * y.span) / 5),
      ArrowDown: () => y.pan((-up * y.span) / 5),
    };
    canvas.addEventListener("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
      this.redraw();
    });
  }

  showAll() {
    this.x.showAll();
    this.y.showAll();
    this.redraw();
  }

  /** Fills the part of a box of pixels that lies right of the axis labels. */
  fill(style, left, top, right, bottom) {
    const start = Math.max(left, this.left);
    this.pen.fillStyle = style;
    if (right > start) this.pen.fillRect(start, top, right - start, bottom - top);
  }

  text(words, x, y, align = "left", style = colour("quiet")) {
    Object.assign(this.pen, { textAlign: align, fillStyle: style });
    this.pen.fillText(words, x, y);
  }

  /** Writes in the visible part of a box, cutting the words short if most of them do not fit. */
  caption(words, left, right, y, style) {
    const start = Math.max(left, this.left) + 4;
    const room = Math.min(right, this.right) - start - 2;
    if (room < 12) return;
    const width = this.pen.measureText(words).width;
    const letters = Math.floor((words.length * room) / width) - 2;
    if (width <= room) this.text(words, start, y, "left", style);
    else if (letters >= 4) this.text(`${words.slice(0, letters)}…`, start, y, "left", style);
  }

  /** A strip above the plot that names operators. Each stretch is `{node, start, end}`, in order. */
  operatorStrip(stretches) {
    const merged = [];
    for (const stretch of stretches) {
      if (merged.at(-1)?.node === stretch.node) merged.at(-1).end = stretch.end;
      else merged.push({ ...stretch });
    }
    for (const { node, start, end } of merged) {
      const [left, right] = [this.x.pixel(start), this.x.pixel(end)];
      this.band(data.names[node], left, right, node === chosen.node);
    }
  }

  band(words, left, right, marked = false) {
    this.fill(marked ? colour("link", 0.35) : colour("line", 0.7), left, this.top - 21, right - 1, this.top - 3);
    this.caption(words, left, right, this.top - 11.5, colour("ink"));
  }

  /** A tick under the plot. Its label is left out if it would not fit. */
  tickBelow(value, label) {
    const at = Math.round(this.x.pixel(value));
    const half = this.pen.measureText(label).width / 2;
    this.fill(colour("quiet"), at, this.bottom, at + 1, this.bottom + 4);
    if (at + half <= this.right) this.text(label, at, this.bottom + 13, "center");
  }

  tickLeft(value, label) {
    const at = this.y.pixel(value);
    if (at >= this.top && at <= this.bottom) this.text(label, this.left - 8, Math.max(at, 6), "right");
  }

  /** A dashed line across the plot. */
  rule(at, style) {
    for (let x = this.left; x < this.right; x += 8) this.fill(style, x, Math.round(at), x + 4, Math.round(at) + 1);
  }
}
