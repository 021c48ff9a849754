// A confusion matrix tells the count of the cell that is pointed at. Arrows move between its cells.

import { $, $$ } from "./dom.js";

const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export function startMatrix() {
  const matrix = $(".matrix"), tip = $("#tip");
  if (!matrix) return;
  const cells = $$("a", matrix), names = [$$(".gt", matrix), $$(".pred", matrix)];
  const indices = cell => [cell.style.gridRowStart - 2, cell.style.gridColumnStart - 2];
  // The pointer and the keyboard share one tip, which belongs to the one that was used last.
  let owner;
  const point = (target, by) => {
    owner = by;
    for (const name of $$(".lit", matrix)) name.classList.remove("lit");
    tip.hidden = !cells.includes(target);
    if (tip.hidden) return;
    indices(target).forEach((index, side) => names[side][index].classList.add("lit"));
    tip.textContent = target.getAttribute("aria-label");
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
  // A finger does not move before it taps, and Safari gives a tapped link no focus.
  matrix.addEventListener("pointerdown", ({ target }) => point(target, "pointer"));
  matrix.addEventListener("click", ({ target }) => target.href && point(matrix));
  matrix.addEventListener("keydown", event => {
    const step = STEPS[event.key], from = event.target;
    if (!step) return;
    event.preventDefault();
    const isSideways = ["ArrowLeft", "ArrowRight"].includes(event.key);
    const line = isSideways ? cells : cells.filter(cell => indices(cell)[1] === indices(from)[1]);
    const to = line[line.indexOf(from) + step] ?? from;
    from.tabIndex = -1;
    to.tabIndex = 0;
    to.focus();
    point(to, "keyboard");
  });
}
