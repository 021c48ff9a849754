// Sorts a table by the clicked column. Undefined scores go last in both directions.
for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table"), body = table.tBodies[0], column = heading.cellIndex;
    const before = heading.getAttribute("aria-sort");
    const rising = before ? before === "descending" : column === 0;
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
    const text = row => row.cells[column].dataset.value ?? row.cells[column].textContent;
    const rows = [...body.rows], defined = rows.filter(row => text(row) !== "");
    const numeric = defined.every(row => Number.isFinite(Number(text(row))));
    const order = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    defined.sort((a, b) => (rising ? 1 : -1) * order(text(a), text(b)));
    for (const row of [...defined, ...rows.filter(row => text(row) === "")]) body.append(row);
  });
}
