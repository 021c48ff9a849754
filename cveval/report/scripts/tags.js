// Writes tags beside shapes.

import { clamp } from "./dom.js";

// A narrower picture gets smaller lettering and thinner lines.
export const SMALL = 320;

const meets = (a, b) => a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];

// A tag goes beside its box, where it covers no other tag and no small object. If there is no such
// place it is left out, and zooming in makes room for it. The first of `wanted` choose first.
export function placeTags(pen, wanted, boxes, screen, most) {
  const [left, top, width, height] = screen, size = width < SMALL ? 10 : 12, high = size + 5;
  const taken = boxes.filter(box => meets(box, screen) && Math.min(box[2], box[3]) < 3 * high), placed = [];
  pen.font = `600 ${size}px system-ui, sans-serif`;
  for (const one of wanted.filter(({ box }) => meets(box, screen)).slice(0, most)) {
    let text = one.tag;
    while (text.length > 2 && pen.measureText(text).width + 8 > Math.min(width, SMALL)) text = `${text.slice(0, -2)}…`;
    const [x, y, w, h] = one.box, length = pen.measureText(text).width + 8;
    const above = y - high - 1, below = y + h + 1, flush = x + w - length;
    const places = [[x - 1, above], [x - 1, below], [flush, above], [flush, below], [x + w + 1, y], [x - length - 1, y]]
      .map(([x, y]) => [clamp(x, left, left + width - length), clamp(y, top, top + height - high), length, high]);
    // The first is what the picture is listed for, so it is never left out.
    const place = places.find(own => !taken.some(other => meets(own, other))) ?? (placed.length ? null : places[0]);
    if (!place) continue;
    taken.push(place);
    placed.push({ place, text, colour: one.colour });
  }
  return placed;
}

export function paintTags(pen, ...layout) {
  for (const { place, text, colour } of placeTags(pen, ...layout)) {
    pen.fillStyle = colour;
    pen.fillRect(...place);
    pen.fillStyle = "#10141b";
    pen.fillText(text, place[0] + 4, place[1] + place[3] - 4.5);
  }
}
