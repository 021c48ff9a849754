// The pictures of what was found, small, with their legend.

import { changed, go } from "./address.js";
import { describe } from "./data.js";
import { $, $$, button, clamp, counted, element, number, refill } from "./dom.js";
import { loading, paint } from "./paint.js";
import { legendOf, sceneOf } from "./scene.js";

// Buttons for the views of some pictures, if there is a choice.
export function viewButtons(pictures, shown, options) {
  const names = [...new Set(pictures.flatMap(({ views }) => (views.length > 1 ? views.map(({ name }) => name) : [])))];
  return names.map(name => {
    const made = button(`view ${name}`, () => go(changed({ view: name }), options), name);
    made.setAttribute("aria-pressed", shown.includes(name));
    return made;
  });
}

function caption(data, found, { picture, unit, row }) {
  const { table } = found, lines = [[picture.title, picture.note].filter(Boolean).join(" · ")];
  if (row >= 0 && table.shown.length && (found.followsRows || picture.rows || table.isUnits)) {
    const isOne = table.isUnits || picture.rows || (found.amounts[unit] === 1 && !table.hasAmounts);
    lines.push((isOne ? "" : `${counted(found.amounts[unit], table.noun)}, first: `) + describe(table.shown, row, 3));
  } else if (found.isMoved) lines.push(`${counted(found.errors[unit], ["error", "errors"])} among ${counted(found.amounts[unit], table.noun)}`);
  else lines.push(describe(data.columns, unit, 3));
  if (lines[1].startsWith(`${lines[0]} · `)) lines.shift();
  // What the pictures are sorted by can be read under each.
  const sorted = found.unitSort ? describe([found.unitSort], unit) : found.rowSort ? describe([found.rowSort], row) : "";
  if (!lines.some(line => line.includes(sorted))) lines.push(found.unitSort && picture.rows ? `${data.unit[0]}'s ${sorted}` : sorted);
  return element("figcaption", {}, element("b", {}, data.names[unit]), ...lines.filter(Boolean).map(line => element("span", {}, line)));
}

function card(data, found, entry, scene, open) {
  const canvas = element("canvas", {}), key = `picture ${data.pictures.indexOf(entry.picture)}`;
  const opener = button(key, () => open(entry.unit, null, entry.picture), canvas);
  opener.setAttribute("aria-label", `Open ${data.names[entry.unit]} ${entry.picture.title}`);
  // Panels side by side, and timelines, need more of the row.
  const shape = scene.panels.reduce((sum, { size }) => sum + size[0] / size[1], 0);
  const hasLettering = scene.panels.some(({ layers }) => layers.some(({ shapes }) => shapes?.some(({ kind }) => kind === "label")));
  const span = scene.panels.length > (hasLettering ? 1 : 2) ? "whole" : scene.panels.length > 1 || hasLettering || shape > 2.6 ? "broad" : "";
  if (span) canvas.style.setProperty("--shape", clamp(shape * 0.92, span === "whole" ? 3 : 1.4, 6));
  canvas.draw = () => paint(canvas, scene, { tags: found.followsRows ? 2 : 1, firstRow: scene.table === found.table ? entry.row : null });
  return element("figure", { className: span }, opener, caption(data, found, entry));
}

export function drawCards() {
  for (const canvas of $$("#cards canvas")) canvas.draw();
}

// Gives a promise that settles once all is drawn.
export async function showCards(data, found, entries, limit, open) {
  const shown = entries.slice(0, limit), view = found.state.get("view");
  const scenes = shown.map(({ picture }) => sceneOf(data, found, picture, view));
  refill($("#cards"), shown.map((entry, at) => card(data, found, entry, scenes[at], open)));
  refill($("#views"), viewButtons(shown.map(({ picture }) => picture), scenes.map(scene => scene.view)));
  $("#legend").replaceChildren(...legendOf(scenes));
  // As in the sentence above them, a unit that holds nothing is not counted.
  const holding = units => units.filter(unit => found.first[unit] >= 0).length;
  const drawn = holding([...new Set(entries.map(({ unit }) => unit))]), all = holding(found.units);
  $("#undrawn").textContent = data.pictures.length && drawn < all
    ? `This page has pictures for ${number(drawn)} of these ${counted(all, data.unit)}. The table lists them all.`
    : "";
  $("#more-cards").hidden = shown.length === entries.length;
  $("#more-cards").textContent = `${number(shown.length)} of ${number(entries.length)} pictures. Show more`;
  drawCards();
  const waiting = scenes.map(loading).filter(Boolean);
  if (waiting.length) await Promise.all(waiting).then(drawCards);
}
