// The data that drawing.py wrote, and small helpers. All the scripts share one module scope.

const data = JSON.parse(document.getElementById("data").textContent);
const unpacked = [];

/** An array by tile, from its number. */
function column(number) {
  if (!unpacked[number]) {
    const runs = data.columns[number].map((run) => (Array.isArray(run) ? run : [run, 1]));
    const values = new Int32Array(runs.reduce((length, [, count]) => length + count, 0));
    let at = 0;
    for (const [value, count] of runs) values.fill(value, at, (at += count));
    unpacked[number] = values;
  }
  return unpacked[number];
}

/** The sum of several columns, by tile. */
function columnSum(numbers) {
  const sum = new Float64Array(data.tiles);
  for (const number of numbers) column(number).forEach((value, tile) => (sum[tile] += value));
  return sum;
}

/** The index of the largest of `values` from `first` up to `end`. */
function largest(values, first = 0, end = values.length) {
  let best = first;
  for (let index = first + 1; index < end; index++) if (values[index] > values[best]) best = index;
  return best;
}

const byId = (id) => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const numberFormat = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const grouped = (number) => numberFormat.format(number);
const hex = (address) => `0x${address.toString(16)}`;

/** The number that some text spells, if it is whole and from 0 up to `count`; otherwise null. */
function indexFrom(text, count) {
  const number = text.trim() === "" ? NaN : Number(text);
  return Number.isInteger(number) && number >= 0 && number < count ? Math.abs(number) : null;
}
