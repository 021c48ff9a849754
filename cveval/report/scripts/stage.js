// The canvas of the large view: zooming, moving, and telling what is under the pointer.

import { $, clamp, element } from "./dom.js";
import { loading, paint } from "./paint.js";
import { findRow, pointAt } from "./pointing.js";

const MOST_TAGS = 200, MOST_ZOOM = 200;
// Zooming to an object keeps this many of the image's pixels in sight, or a quarter of a small image.
const SURROUNDINGS = 160;

// `onPick(mark)` is called for a click on a mark that stands for a row.
export function makeStage(canvas, onPick) {
  const fingers = new Map(), tip = $("#viewer-tip");
  let scene = null, placed = [], view = { zoom: 1, x: 0.5, y: 0.5 }, chosenRow = null, travel = 0;

  function draw() {
    if (!scene) return;
    view = view.zoom > 1 ? { ...view, x: clamp(view.x, 0, 1), y: clamp(view.y, 0, 1) } : { zoom: 1, x: 0.5, y: 0.5 };
    placed = paint(canvas, scene, { ...view, chosenRow, tags: $("#viewer-tags").checked ? MOST_TAGS : 0 });
    $("#viewer-zoom").value = `${Math.round(100 * view.zoom)}%`;
  }
  // The point (left, top) of the canvas stays where it is.
  function zoomBy(factor, left, top) {
    const zoom = clamp(view.zoom * factor, 1, MOST_ZOOM), shift = 1 - view.zoom / zoom;
    const { cell, whole } = placed.find(({ cell: [x, y, w, h] }) => left >= x && left < x + w && top >= y && top < y + h) ?? {};
    const moved = (at, axis) => (cell ? ((at - cell[axis] - cell[axis + 2] / 2) / whole[axis + 2]) * shift : 0);
    view = { zoom, x: view.x + moved(left, 0), y: view.y + moved(top, 1) };
    draw();
  }
  function pan(dx, dy) {
    if (!scene) return;
    view = { ...view, x: view.x + dx / placed[0].whole[2], y: view.y + dy / placed[0].whole[3] };
    draw();
  }
  function zoomTo(row) {
    const found = scene && findRow(placed, row);
    if (!found) return;
    const { box: [x, y, w, h], cell, whole, panel } = found;
    const fitting = 0.5 * view.zoom * Math.min(cell[2] / (w * whole[2]), cell[3] / (h * whole[3]));
    view = { zoom: clamp(fitting, 1, Math.max(4, Math.max(...panel.size) / SURROUNDINGS)), x: x + w / 2, y: y + h / 2 };
    draw();
  }
  function tell({ offsetX, offsetY }) {
    const { lines, marks } = scene ? pointAt(scene, placed, offsetX, offsetY) : { lines: [], marks: [] };
    tip.replaceChildren(...lines.map(line => element("div", {}, line)));
    tip.hidden = !lines.length;
    tip.style.left = "0";
    tip.style.left = `${clamp(offsetX + 14, 0, canvas.clientWidth - tip.offsetWidth)}px`;
    const below = offsetY + 18;
    tip.style.top = `${below + tip.offsetHeight < canvas.clientHeight ? below : offsetY - tip.offsetHeight - 10}px`;
    return marks.find(({ row }) => row >= 0);
  }

  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    zoomBy(event.deltaY < 0 ? 1.25 : 0.8, event.offsetX, event.offsetY);
  }, { passive: false });
  canvas.addEventListener("pointerdown", event => {
    canvas.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, event);
    travel = 0;
  });
  canvas.addEventListener("pointermove", event => {
    const before = fingers.get(event.pointerId), other = [...fingers.values()].find(finger => finger !== before);
    if (!before) {
      tell(event);
      return;
    }
    const gap = finger => Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
    const dx = before.clientX - event.clientX, dy = before.clientY - event.clientY;
    if (other) zoomBy(gap(event) / gap(before));
    else if (view.zoom > 1) pan(dx, dy);
    travel += Math.hypot(dx, dy);
    fingers.set(event.pointerId, event);
  });
  canvas.addEventListener("click", event => {
    const mark = travel < 5 && tell(event);
    if (mark) onPick(mark);
  });
  canvas.addEventListener("lostpointercapture", event => fingers.delete(event.pointerId));
  // A finger leaves after every tap, and its tip must stay to be read.
  canvas.addEventListener("pointerleave", ({ pointerType }) => (tip.hidden ||= pointerType === "mouse"));
  new ResizeObserver(draw).observe(canvas);

  // Gives a promise that settles once all is drawn.
  async function show(next, row, isNew) {
    [scene, chosenRow] = [next, row];
    if (isNew) [view.zoom, tip.hidden] = [1, true];
    canvas.hidden = !scene;
    draw();
    await (scene && loading(scene)?.then(draw));
  }
  return { show, draw, zoomBy, zoomTo, pan, isZoomed: () => view.zoom > 1 };
}
