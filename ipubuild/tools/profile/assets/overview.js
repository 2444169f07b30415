// The whole call as compute over exchange, with the timeline's view marked.

class Overview extends Chart {
  constructor(timeline) {
    super("overview", new Axis(0, callCycles), new Axis(0, 1), { top: 0, bottom: 0 });
    this.timeline = timeline;
    this.canvas.addEventListener("pointermove", (event) => {
      if (event.buttons) this.click(this.x.value(event.offsetX));
    });
  }

  draw() {
    const samples = 16;
    for (let at = this.left; at < this.right; at++) {
      let computing = 0;
      for (let sample = 0; sample < samples; sample++) {
        const { phase, cycles } = locate(this.x.value(at + (sample + 0.5) / samples));
        if (phase && cycles < phase.compute) computing++;
      }
      const divide = 3 + ((this.bottom - 6) * (samples - computing)) / samples;
      this.fill(colour("exchange", 0.5), at, 3, at + 1, divide);
      this.fill(colour("matrix", 0.5), at, divide, at + 1, this.bottom - 3);
    }
    const [left, right] = [this.x.pixel(this.timeline.x.low), this.x.pixel(this.timeline.x.high)];
    Object.assign(this.pen, { strokeStyle: colour("ink"), lineWidth: 2 });
    this.pen.strokeRect(left + 1, 1, Math.max(1, right - left - 2), this.bottom - 2);
    this.text("call", this.left - 8, this.bottom / 2, "right");
  }

  click(cycle) {
    const { x } = this.timeline;
    this.timeline.show(cycle - x.span / 2, cycle + x.span / 2, 0);
  }
}
