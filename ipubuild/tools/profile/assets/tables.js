// Sorting and filtering the tables, which the page holds ready-made.

function sortBy(heading) {
  const numeric = heading.classList.contains("number");
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  const body = heading.closest("table").tBodies[0];
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    return numeric ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  };
  body.append(...[...body.rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b))));
}

function filterBy(input) {
  const words = input.value.toLowerCase().split(/\s+/);
  for (const row of input.closest("section").querySelectorAll("tbody tr")) {
    const text = row.textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

for (const button of document.querySelectorAll("th button")) button.onclick = () => sortBy(button.parentElement);
for (const input of document.querySelectorAll("input[type=search]")) input.oninput = () => filterBy(input);
