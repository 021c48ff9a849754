// Draws a scene on a canvas: its panels side by side, each with its layers.

import { clamp } from "./dom.js";
import { paintRaster } from "./raster.js";
import { SMALL, paintTags } from "./tags.js";

const GAP = 4, TITLE = 20, LETTERING = 11, LARGEST_LETTERING = 17;

// The cell of each panel, in as many columns as let them be largest.
function cellsOf(panels, width, height) {
  const head = panels.some(panel => panel.title) ? TITLE : 0;
  const layouts = panels.map((_, at) => {
    const columns = at + 1, rows = Math.ceil(panels.length / columns);
    const wide = (width + GAP) / columns - GAP, high = (height + GAP) / rows - GAP - head;
    const area = panels.reduce((sum, { size: [w, h] }) => sum + Math.min(wide / w, high / h) ** 2 * w * h, 0);
    return { columns, wide, high, area: high > 0 ? area : 0 };
  });
  const { columns, wide, high } = layouts.reduce((best, one) => (one.area >= best.area ? one : best));
  return panels.map((_, at) => [(at % columns) * (wide + GAP), Math.floor(at / columns) * (high + head + GAP) + head, wide, high]);
}

function paintShape(pen, { kind, at, path, mark, tag }, scale, isChosen, isSmall) {
  const isGuide = !mark.meaning && !mark.text, width = isChosen ? 3.5 : mark.isFaint || isGuide ? 1 : isSmall ? 1.5 : 2;
  pen.globalAlpha = mark.isFaint && !isChosen ? 0.45 : 1;
  pen.fillStyle = mark.colour;
  pen.lineJoin = "round";
  pen.lineCap = kind === "mask" ? "square" : "butt";
  pen.setLineDash(mark.isDashed && kind !== "mask" && kind !== "points" ? [6 / scale, 3 / scale] : []);
  if (kind === "label") {
    // In a small picture it shrinks less than the rest, as far as a lane of a timeline has room.
    const size = clamp(LETTERING / scale, LETTERING, LARGEST_LETTERING);
    pen.font = `${size}px system-ui, sans-serif`;
    const length = Math.min(pen.measureText(tag).width, at[2] ? at[0] / at[2] : Infinity);
    pen.fillText(tag, at[0] - at[2] * length, at[1] + 0.35 * size, length);
  } else if (kind === "bar") {
    pen.fillRect(at[0], at[1], Math.max(at[2], 1 / scale), at[3]);
  } else if (kind === "points") {
    pen.strokeStyle = "#000c";
    pen.lineWidth = (isSmall ? 1.5 : 3) / scale;
    for (let index = 0; index < at.length; index += 2) {
      pen.beginPath();
      pen.arc(at[index], at[index + 1], (isSmall ? width : width + 2) / scale, 0, 2 * Math.PI);
      pen.stroke();
      pen.fill();
    }
  } else {
    // A dark edge keeps a line visible on any photograph.
    for (const [colour, extra] of [["#0007", 1.5], [mark.colour, 0]].slice(+isGuide)) {
      pen.strokeStyle = colour;
      pen.lineWidth = (width + extra) / scale;
      pen.stroke(path);
    }
  }
}

function paintPanel(pen, { panel, cell, whole, scale }, { chosenRow, firstRow, tags }) {
  const [left, top] = [0, 1].map(axis => Math.max(cell[axis], whole[axis]));
  const [right, bottom] = [0, 1].map(axis => Math.min(cell[axis] + cell[axis + 2], whole[axis] + whole[axis + 2]));
  pen.fillStyle = "#e6e9ef";
  pen.font = "600 12px system-ui, sans-serif";
  pen.fillText(panel.title, left + 4, top - 6, cell[0] + cell[2] - left - 8);
  pen.save();
  pen.beginPath();
  pen.rect(...cell);
  pen.clip();
  pen.fillStyle = "#252c39";
  pen.fillRect(...whole);
  for (const layer of panel.layers) {
    if (layer.kind === "raster") paintRaster(pen, layer, whole, [left, top, right - left, bottom - top], chosenRow);
    else if (layer.image?.naturalWidth) {
      pen.imageSmoothingEnabled = whole[2] / layer.image.naturalWidth < 3;
      pen.drawImage(layer.image, ...whole);
    }
    pen.save();
    pen.transform(scale, 0, 0, scale, whole[0], whole[1]);
    for (const shape of layer.shapes ?? []) paintShape(pen, shape, scale, shape.mark.row === chosenRow, cell[2] < SMALL);
    pen.restore();
  }
  const onScreen = ([x, y, w, h]) => [whole[0] + x * scale, whole[1] + y * scale, w * scale, h * scale];
  const shapes = panel.layers.flatMap(layer => layer.shapes ?? []).filter(({ kind }) => kind !== "label");
  const isFirst = ({ mark }) => mark.row >= 0 && mark.row === (chosenRow ?? firstRow);
  const wanted = shapes.filter(one => one.tag && (!one.mark.isFaint || isFirst(one))).reverse().sort((a, b) => isFirst(b) - isFirst(a));
  const tagged = wanted.map(({ tag, box, mark }) => ({ tag, box: onScreen(box), colour: mark.colour }));
  const room = [cell[0], top, cell[2], cell[1] + cell[3] - top];
  paintTags(pen, tagged, shapes.filter(({ mark }) => !mark.isFaint).map(({ box }) => onScreen(box)), room, tags);
  pen.restore();
}

// (x, y) is the point at each panel's centre, as shares of its size. `tags` is how many are written.
// Gives where each panel was put, in CSS pixels.
export function paint(canvas, scene, { zoom = 1, x = 0.5, y = 0.5, ...options }) {
  const width = canvas.clientWidth, height = canvas.clientHeight;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return cellsOf(scene.panels, width, height).map((cell, at) => {
    const panel = scene.panels[at], [wide, high] = panel.size, scale = zoom * Math.min(cell[2] / wide, cell[3] / high);
    const whole = [cell[0] + cell[2] / 2 - x * wide * scale, cell[1] + cell[3] / 2 - y * high * scale, wide * scale, high * scale];
    const placed = { panel, cell, whole, scale };
    if (scale > 0) paintPanel(pen, placed, options);
    return placed;
  });
}

// Settles once the photographs of a scene can be drawn, or gives null if they can be already.
export function loading(scene) {
  const images = scene.panels.flatMap(panel => panel.layers).filter(({ image }) => image && !image.complete);
  return images.length ? Promise.allSettled(images.map(({ image }) => image.decode())) : null;
}
