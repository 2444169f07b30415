// What the charts share: a canvas with two axes, and ways to draw on it.

const charts = [];

function redrawAll() {
  for (const chart of charts) chart.redraw();
}

/** A subclass has `draw()`, and may have `describe`, `click` and `doubleClick`, which take values on the axes. */
class Chart {
  constructor(id, x, y, { top = 6, bottom = 22, upwards = false } = {}) {
    Object.assign(this, { canvas: byId(id), x, y, top, margin: bottom, upwards, left: 64 });
    this.pen = this.canvas.getContext("2d");
    charts.push(this);
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
    listenForPointing(this);
  }

  /** Where an event lies on the canvas. */
  pixelOf({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: Math.floor(clientX - left), y: Math.floor(clientY - top) };
  }

  /** An event's values on the axes, or null if it is outside the plot. */
  pointOf(event) {
    const { x, y } = this.pixelOf(event);
    const inside = x >= this.left && x < this.right && y >= this.top && y < this.bottom;
    return inside ? [this.x.value(x + 0.5), this.y.value(y + 0.5)] : null;
  }

  /** Draws once in the next frame, however often it is asked. */
  redraw() {
    saveViewSoon();
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.layOut();
      if (this.right > this.left) this.draw();
      refreshTooltip();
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
    listenForWheel(this);
    listenForDrags(this);
    listenForKeys(this);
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
    if (at - half >= 0 && at + half <= this.right) this.text(label, at, this.bottom + 13, "center");
  }

  tickLeft(value, label) {
    const at = this.y.pixel(value);
    if (at >= this.top && at <= this.bottom) this.text(label, this.left - 8, Math.max(at, 6), "right");
  }

  /** Frames the plot from `value` to `value + 1` along x. */
  outlineColumn(value) {
    const [left, right] = [this.x.pixel(value), this.x.pixel(value + 1)].map(Math.round);
    for (const at of [left, right - 1]) this.fill(colour("ink"), at, this.top, at + 1, this.bottom);
    this.fill(colour("ink", 0.12), left, this.top, right, this.bottom);
  }

  /** A dashed line across the plot. */
  rule(at, style) {
    for (let x = this.left; x < this.right; x += 8) this.fill(style, x, Math.round(at), x + 4, Math.round(at) + 1);
  }
}
