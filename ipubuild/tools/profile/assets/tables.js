// Sorting and filtering the tables, which the page holds ready-made.

/** An order is a column's number and a direction, as in "3_descending". Any other text gives the page's own order. */
function makeSortable(table) {
  const [headings, body] = [[...table.tHead.rows[0].cells], table.tBodies[0]];
  const rows = [...body.rows];
  const isNumeric = (heading) => heading.classList.contains("number");
  let order = "";

  function sort(wanted) {
    const [, index, direction] = wanted.match(/^(\d+)_(ascending|descending)$/) ?? [];
    const heading = headings[index]?.querySelector("button") ? headings[index] : null;
    if ((heading ? wanted : "") === order) return;
    order = heading ? wanted : "";
    for (const other of headings) other.ariaSort = other === heading ? direction : null;
    const compare = (first, second) => {
      const [a, b] = (direction === "ascending" ? [first, second] : [second, first]).map((row) => row.cells[index]);
      if (isNumeric(heading)) return a.dataset.value - b.dataset.value;
      return a.textContent.trim().localeCompare(b.textContent.trim(), "en", { numeric: true });
    };
    body.append(...(heading ? rows.toSorted(compare) : rows));
    table.parentElement.scrollTop = 0;
    saveViewSoon();
  }

  for (const button of table.tHead.querySelectorAll("button")) {
    const heading = button.parentElement;
    button.onclick = () => {
      const descending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric(heading);
      sort(`${heading.cellIndex}_${descending ? "descending" : "ascending"}`);
    };
  }
  keepInUrl(`${table.id}-order`, () => order, sort);
}

/** A row stays if every typed word is in its cells that are marked data-searched. */
function makeFilter(input) {
  const table = byId(input.dataset.table);
  const searched = (row) => [...row.querySelectorAll("[data-searched]")].map((cell) => cell.textContent).join(" ");
  const texts = new Map([...table.tBodies[0].rows].map((row) => [row, searched(row).toLowerCase()]));

  function filter() {
    const typed = input.value.trim();
    const words = typed.toLowerCase().split(/\s+/);
    for (const [row, text] of texts) row.hidden = !words.every((word) => text.includes(word));
    const shown = [...texts.keys()].filter((row) => !row.hidden).length;
    byId(`${table.id}-matches`).value = !typed ? "" : shown ? `${shown} of ${texts.size}` : `Nothing matches “${typed}”.`;
    if (table.tFoot) table.tFoot.hidden = Boolean(typed);
    table.parentElement.scrollTop = 0;
    saveViewSoon();
  }

  input.oninput = filter;
  keepInUrl(`${table.id}-filter`, () => input.value, (text) => {
    if (text === input.value) return;
    input.value = text;
    filter();
  });
}

/** In a narrow window, style.css wraps a wide table's rows, and writes each figure's heading beside it. */
function labelFigures(table) {
  const headings = table.tHead.rows[0].cells;
  for (const cell of table.querySelectorAll("td.number, td.phases")) cell.dataset.label = headings[cell.cellIndex].textContent;
}

for (const table of document.querySelectorAll("table.wide")) labelFigures(table);
for (const table of document.querySelectorAll("table:has(th button)")) makeSortable(table);
for (const input of document.querySelectorAll("input[type=search]")) makeFilter(input);

document.addEventListener("chosen", () => {
  for (const row of byId("operator-table").tBodies[0].rows) row.classList.toggle("chosen", Number(row.dataset.node) === chosen.node);
});
