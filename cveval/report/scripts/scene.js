// Works out what one view of a picture shows under the present filters, and its legend.

import { alphabetical, element, swatch } from "./dom.js";
import { outlineOf } from "./outlines.js";
import { MATCHING, UNCOUNTED, usualStatus } from "./query.js";

function marksOf(data, [styles, texts, steps]) {
  let row = 0;
  return styles.map((style, at) => {
    row += steps[at];
    if (style < 0) return null;
    const [meaning, colour, isError, isDashed] = data.styles[style];
    return { meaning, colour, isError, isDashed, text: texts[at], row };
  });
}

function prepare(data, layer) {
  if (layer.kind === "photo") return { ...layer, image: element("img", { src: data.photos[layer.photo] }) };
  const marks = marksOf(data, layer.marks);
  if (layer.kind === "raster") return { ...data.unpack(layer), marks, scaled: new Map() };
  const others = marksOf(data, layer.otherwise);
  const shapes = layer.kinds.map((kind, index) => {
    const at = layer.at[index];
    return { kind, at, tag: layer.tags[index], mark: marks[index], otherwise: others[index], ...outlineOf(kind, at) };
  });
  return { kind: "shapes", shapes };
}

// `hidden` has the meanings that the reader has switched off.
export function sceneOf(data, found, picture, viewName, hidden = new Set()) {
  picture.prepared ??= picture.layers.map(layer => prepare(data, layer));
  const table = data.tables[picture.table], isChosen = table === found.table;
  const status = isChosen ? found.status : usualStatus(table), isFiltered = isChosen && found.active.length > 0;
  const legend = new Map(), scales = new Map();
  const resolve = (mark, otherwise, kind) => {
    const shown = mark?.row >= 0 && status[mark.row] === UNCOUNTED ? otherwise : mark;
    if (!shown) return null;
    // An entry looks like what it stands for. A mask's edge is never dashed.
    const look = kind === "line" ? "thin" : shown.isDashed && kind !== "mask" ? "dashed" : "";
    const key = `${shown.meaning} ${shown.colour}`;
    if (shown.meaning && !(look === "thin" && legend.has(key))) legend.set(key, { ...shown, look });
    const isFaint = isFiltered && mark.row >= 0 && status[mark.row] !== MATCHING;
    return hidden.has(shown.meaning) ? null : { ...shown, isFaint };
  };
  const resolved = layer => {
    if (layer.scale) scales.set(layer.scale.join(), layer);
    if (layer.kind === "raster") return { ...layer, source: layer, marks: layer.marks.map(mark => resolve(mark)) };
    if (layer.kind === "photo") return layer;
    const shapes = layer.shapes.map(shape => ({ ...shape, mark: resolve(shape.mark, shape.otherwise, shape.kind) }));
    // On top: what matches, and then errors.
    const height = ({ mark }) => (mark.meaning || mark.text ? 1 + 2 * !mark.isFaint + mark.isError : 0);
    return { ...layer, shapes: shapes.filter(shape => shape.mark).sort((a, b) => height(a) - height(b)) };
  };
  const view = picture.views.find(({ name }) => name === viewName) ?? picture.views[0];
  const panels = view.panels.map(panel => ({ ...panel, layers: panel.layers.map(at => resolved(picture.prepared[at])) }));
  const probes = picture.prepared.filter(layer => layer.name);
  return { view: view.name, table, panels, probes, legend, scales };
}

// The entries of a legend for some scenes. `wrap(mark, ...children)` may make a control of one.
export function legendOf(scenes, wrap = (_, ...children) => element("span", {}, ...children)) {
  const merged = key => [...new Map(scenes.flatMap(scene => [...scene[key]])).values()];
  const marks = merged("legend").sort((a, b) => alphabetical(a.meaning, b.meaning)).map(mark => wrap(mark, swatch(mark.colour, mark.look), mark.meaning));
  const scales = merged("scales").map(({ name, scale: [[low, high], colours] }) => {
    return element("span", {}, `${name}: ${low} `, swatch(`linear-gradient(to right, ${colours})`, "gradient"), high);
  });
  return [...marks, ...scales].map(entry => element("li", {}, entry));
}
