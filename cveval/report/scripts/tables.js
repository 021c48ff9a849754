// The tables of the page: sorting, and saying when there is more than can be seen.

import { $$, alphabetical } from "./dom.js";

// Undefined scores go last in both directions.
function sortBy(heading) {
  const table = heading.closest("table"), body = table.tBodies[0], column = heading.cellIndex;
  const before = heading.getAttribute("aria-sort");
  const rising = before ? before === "descending" : column === 0;
  for (const other of $$("th", table)) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const text = row => row.cells[column].dataset.value ?? row.cells[column].textContent;
  const rows = [...body.rows], defined = rows.filter(row => text(row) !== "");
  const order = defined.every(row => !Number.isNaN(Number(text(row)))) ? (a, b) => a - b : alphabetical;
  defined.sort((a, b) => (rising ? 1 : -1) * order(text(a), text(b)));
  for (const row of [...defined, ...rows.filter(row => text(row) === "")]) body.append(row);
}

function tellOverflow(box) {
  const below = box.scrollHeight - box.scrollTop - box.clientHeight > 2;
  const beside = box.scrollWidth - box.scrollLeft - box.clientWidth > 2;
  const more = [below && "more rows below ↓", beside && "more columns →"].filter(Boolean);
  const hint = box.nextElementSibling;
  hint.hidden = box.scrollHeight - box.clientHeight <= 2 && box.scrollWidth - box.clientWidth <= 2;
  hint.textContent = more.length ? `Scroll for ${more.join(" and ")}` : "End of the table";
}

export function startTables() {
  for (const heading of $$(".sortable th")) heading.addEventListener("click", () => sortBy(heading));
  for (const box of $$(".scroll")) {
    const observer = new ResizeObserver(() => tellOverflow(box));
    for (const one of [box, box.firstElementChild]) observer.observe(one);
    box.addEventListener("scroll", () => tellOverflow(box), { passive: true });
  }
}
