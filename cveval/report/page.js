const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

// A child that is a string becomes text, so no name from the input is ever read as markup.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("i");
  made.style.background = colour;
  return made;
}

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

// A confusion matrix tells the count of the cell that is pointed at. Arrows move between its cells.
function describeCell(cell, withCount = true) {
  const { row, column, amount, share } = cell.dataset, names = $$("#confusion .gt");
  const pair = `Ground truth ${names[row].textContent}, predicted ${names[column].textContent}`;
  return withCount ? `${pair}: ${Number(amount).toLocaleString("en")} (${share} of the row)` : pair;
}

if ($("#confusion")) {
  const matrix = $("#confusion .matrix"), cells = $$("button", matrix), tip = $("#tip");
  // The pointer and the keyboard share one tip, which belongs to the one that was used last.
  let owner;
  const point = (target, by) => {
    const { row, column } = target.dataset;
    owner = by;
    for (const name of $$(".lit", matrix)) name.classList.remove("lit");
    tip.hidden = !row;
    if (!row) return;
    for (const name of [$$(".gt", matrix)[row], $$(".pred", matrix)[column]]) name.classList.add("lit");
    tip.textContent = target.ariaLabel = describeCell(target);
    const box = target.getBoundingClientRect(), room = document.documentElement.clientWidth;
    tip.style.left = "0";
    tip.style.left = `${scrollX + Math.max(4, Math.min(box.left, room - tip.offsetWidth - 4))}px`;
    tip.style.top = `${scrollY + box.bottom + 6}px`;
  };
  // Not "pointerover", which also comes when the page scrolls under a pointer that rests.
  for (const [by, shows, hides] of [["pointer", "pointermove", "pointerleave"], ["keyboard", "focusin", "focusout"]]) {
    matrix.addEventListener(shows, ({ target }) => point(target, by));
    matrix.addEventListener(hides, () => owner === by && point(matrix));
  }
  // A finger does not move before it taps, and Safari gives a tapped button no focus.
  matrix.addEventListener("pointerdown", ({ target }) => point(target, "pointer"));
  matrix.addEventListener("keydown", event => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key], from = event.target;
    if (!step) return;
    event.preventDefault();
    const sideways = ["ArrowLeft", "ArrowRight"].includes(event.key);
    const line = sideways ? cells : cells.filter(cell => cell.dataset.column === from.dataset.column);
    const to = line[line.indexOf(from) + step] ?? from;
    from.tabIndex = -1;
    to.tabIndex = 0;
    to.focus();
    point(to, "keyboard");
  });
}
