// The large view of one unit: its picture, its legend, its metrics and its items.

import { changed, go } from "./address.js";
import { viewButtons } from "./cards.js";
import { describe, textOf } from "./data.js";
import { $, $$, button, counted, element, number, refill, swatch } from "./dom.js";
import { MATCHING, UNCOUNTED } from "./query.js";
import { legendOf, sceneOf } from "./scene.js";
import { makeStage } from "./stage.js";

const MOST_ITEMS = 300, PAN = 60;
const IN_PLACE = { replaces: true };

export function makeViewer(data) {
  const dialog = $("#viewer"), canvas = $("canvas", dialog), hidden = new Set();
  const picturesOf = unit => data.pictures.filter(picture => picture.unit === unit);
  let found, entries, unit = -1, picture, item = null, isClosing = false;

  // The picture that is about a row, or else one of the whole unit.
  function pictureFor(index, row, table = found.table) {
    const own = picturesOf(index), isAbout = one => data.tables[one.table] === table && one.rows?.includes(row);
    return own.find(isAbout) ?? (index === unit && picture && !picture.rows ? picture : own.find(one => !one.rows)) ?? (row === null ? own[0] : null);
  }
  function open(index, row, shown = pictureFor(index, row ?? (found.first[index] < 0 ? null : found.first[index])), changes = {}) {
    const at = picturesOf(index).indexOf(shown ?? (row === null ? picturesOf(index)[0] : null));
    const state = changed({ open: data.names[index], picture: at === 0 ? null : at, item: row, ...changes });
    go(state, dialog.open ? IN_PLACE : { run: "open" });
  }
  function close() {
    // Going back takes a moment, and a second step would lose the filters.
    if (isClosing) return;
    isClosing = true;
    if (history.state?.run === "open") history.back();
    else go(changed({ open: null, picture: null, item: null }), IN_PLACE);
  }
  // The pictures that were found, or the units if this one is not among those.
  function neighbours() {
    const at = entries.findIndex(entry => entry.picture === picture);
    return at >= 0 ? [entries, at] : [found.units.map(one => ({ unit: one })), found.units.indexOf(unit)];
  }
  function step(by) {
    const [all, at] = neighbours(), next = all.at((at + by) % all.length);
    if (next) open(next.unit, null, next.picture);
  }
  const stage = makeStage(canvas, ({ row }) => {
    const table = data.tables[picture.table], list = table === found.table ? {} : { list: table.noun[0] };
    const own = pictureFor(unit, row, table);
    // A click that stays in this picture only marks the row, and does not zoom to it.
    if (picture.rows || own === picture) item = row;
    open(unit, row, picture.rows ? picture : own, list);
  });

  function itemList(scene) {
    const layers = scene?.table === found.table ? scene.panels.flatMap(panel => panel.layers) : [];
    const marks = layers.flatMap(layer => layer.marks ?? layer.shapes?.map(({ mark }) => mark) ?? []);
    const colours = new Map();
    for (const { row, colour } of marks.filter(Boolean)) colours.set(row, new Set(colours.get(row)).add(colour));
    const { table, status, rowKey } = found, rows = [];
    table.unit.forEach((own, row) => own === unit && status[row] !== UNCOUNTED && rows.push(row));
    rows.sort((a, b) => status[b] - status[a] || rowKey(a) - rowKey(b));
    const lines = rows.slice(0, MOST_ITEMS).map(row => {
      const amount = table.hasAmounts ? ` · ${counted(table.amounts[row], table.noun)}` : "";
      const made = button(`item ${row}`, () => (row === item ? stage.zoomTo(row) : open(unit, row)), describe(table.shown, row) + amount);
      // A row may be drawn in several colours, as a class is that is partly right.
      const own = [...(colours.get(row) ?? ["#0000"])];
      made.prepend(swatch(`linear-gradient(${own.flatMap(colour => [colour, colour])})`));
      made.className = status[row] === MATCHING ? "" : "faint";
      made.setAttribute("aria-pressed", row === item);
      return element("li", {}, made);
    });
    if (rows.length > lines.length) lines.push(element("li", {}, `and ${number(rows.length - lines.length)} more, in the page's table`));
    return table.shown.length ? lines : [];
  }
  function toggle(mark, ...children) {
    const made = button(`legend ${mark.meaning}`, () => {
      if (!hidden.delete(mark.meaning)) hidden.add(mark.meaning);
      render(false);
    }, ...children);
    made.setAttribute("aria-pressed", !hidden.has(mark.meaning));
    return made;
  }
  function render(isNew) {
    const scene = picture && sceneOf(data, found, picture, found.state.get("view"), hidden), [all, at] = neighbours();
    const pairs = data.columns.map(one => [one.name, textOf(one, unit) || "-"]), { threshold } = found.table;
    // The picture follows the slider, and these do not.
    if (found.isMoved) pairs.unshift([`for ${threshold.column} from`, threshold.start]);
    const metrics = pairs.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
    $("#viewer-name").textContent = data.names[unit];
    $("#viewer-note").textContent = [picture?.title, picture?.note, at >= 0 && `${number(at + 1)} of ${number(all.length)}`].filter(Boolean).join(" · ");
    $("#viewer-none").hidden = Boolean(picture) || !data.pictures.length;
    dialog.classList.toggle("bare", !picture);
    $("#viewer-metrics").replaceChildren(...metrics);
    for (const control of $$(".of-picture", dialog)) control.hidden = !picture;
    refill($("#viewer-views"), picture ? viewButtons([picture], [scene.view], IN_PLACE) : []);
    refill($("#viewer-legend"), picture ? legendOf([scene], toggle) : []);
    refill($("#viewer-items"), itemList(scene));
    // The keys work only while the focus is in the dialog.
    if (!dialog.contains(document.activeElement) || document.activeElement.closest("[hidden]")) dialog.focus();
    return stage.show(scene, scene?.table === found.table ? item : null, isNew);
  }

  const actions = {
    previous: () => step(-1),
    next: () => step(1),
    in: () => stage.zoomBy(1.5),
    out: () => stage.zoomBy(1 / 1.5),
    fit: () => stage.zoomBy(0),
    close,
  };
  const keys = {
    "+": actions.in, "=": actions.in, "-": actions.out, 0: actions.fit,
    Escape: close, PageUp: actions.previous, PageDown: actions.next,
    ArrowLeft: () => (stage.isZoomed() ? stage.pan(-PAN, 0) : step(-1)),
    ArrowRight: () => (stage.isZoomed() ? stage.pan(PAN, 0) : step(1)),
    ArrowUp: () => stage.pan(0, -PAN),
    ArrowDown: () => stage.pan(0, PAN),
  };
  for (const one of $$("[data-action]", dialog)) one.addEventListener("click", actions[one.dataset.action]);
  dialog.addEventListener("keydown", event => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  // A phone's gesture closes the dialog by itself, and the address must follow.
  dialog.addEventListener("close", () => !dialog.open && unit >= 0 && close());
  $("#viewer-tags").addEventListener("change", stage.draw);

  // Follows the address. Gives a promise that settles once all is drawn.
  async function show(nextFound, nextEntries) {
    const before = { unit, picture, item }, { state } = nextFound;
    [found, entries, unit] = [nextFound, nextEntries, data.names.indexOf(state.get("open"))];
    picture = picturesOf(unit)[state.get("picture") ?? 0];
    item = state.has("item") ? +state.get("item") : null;
    isClosing = false;
    if (unit < 0) {
      dialog.close();
      // One that the address opened has no button to give the focus back to.
      if (before.unit >= 0 && !$("main").contains(document.activeElement)) $("#matching").focus();
      return;
    }
    if (!dialog.open) {
      dialog.showModal();
      dialog.focus();
    }
    const isNew = unit !== before.unit || picture !== before.picture;
    if (isNew) hidden.clear();
    const drawn = render(isNew);
    if (item !== null && (isNew || item !== before.item) && data.tables[picture?.table] === found.table) stage.zoomTo(item);
    await drawn;
  }
  return { open, show };
}
