// One axis of a chart.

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

  keepInUrl(name) {
    const [firstLow, firstHigh] = [this.low, this.high];
    const read = () => [this.low, this.high].map((value) => Number(value.toFixed(2))).join("_");
    keepInUrl(name, read, (text) => {
      const [low, high] = text.split("_").map(Number);
      if (low < high && Number.isFinite(low + high)) this.show(low, high);
      else this.show(firstLow, firstHigh);
    });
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
