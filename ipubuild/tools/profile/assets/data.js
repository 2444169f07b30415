// The data that drawing.py wrote, and what the reader has chosen. All the scripts share one module scope.

const data = JSON.parse(document.getElementById("data").textContent);
const unpacked = [];

/** An array by tile, from its number. */
function column(number) {
  unpacked[number] ??= Int32Array.from(
    data.columns[number].flatMap((run) => (Array.isArray(run) ? Array(run[1]).fill(run[0]) : run)),
  );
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

const chosen = { tile: 0, node: null };

function choose(change) {
  Object.assign(chosen, change);
  document.dispatchEvent(new Event("chosen"));
}

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const numberFormat = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const grouped = (number) => numberFormat.format(number);
const hex = (address) => `0x${address.toString(16)}`;
