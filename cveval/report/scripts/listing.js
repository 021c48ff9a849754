// The sentence that says what was found, and the table of it.

import { changed, go } from "./address.js";
import { textOf } from "./data.js";
import { $, button, counted, element, number, refill } from "./dom.js";
import { earliest } from "./query.js";

export function sentence(data, { table, total, units, first, slice, inAllSlices, unlisted, state }) {
  const isCut = data.names.length < data.total, worst = `the ${counted(data.names.length, data.unit)} that this page lists`;
  if (isCut && state.has("only") && !data.names.includes(state.get("only"))) return `${state.get("only")} is not among ${worst}.`;
  const holding = units.filter(unit => first[unit] >= 0).length;
  let text = counted(total, table.noun);
  if (unlisted) text += `, of which ${number(total - unlisted)} are listed`;
  if (!table.isUnits && total) text += `${unlisted ? "," : ""} in ${counted(holding, data.unit)}`;
  if (isCut && state.get("find")) text += `, among ${worst}`;
  if (!slice) return `${text}.`;
  return `${text}. The slice has ${counted(slice.size, data.unit)}; without it, ${counted(inAllSlices, table.noun)}.`;
}

function tab(key, noun, isChosen, changes) {
  const made = button(`${key} ${noun[0]}`, () => go(changed({ sort: null, ...changes })), noun[1]);
  made.setAttribute("aria-pressed", isChosen);
  return made;
}

// One choice is of the table of items, and the other of whether its rows or their units are listed.
function showTabs(data, { table, listsUnits }) {
  const lists = data.tables.map((one, at) => tab("list", one.noun, one === table, { list: at ? one.noun[0] : null, rows: null }));
  const rows = [tab("rows", table.noun, !listsUnits, { rows: null }), tab("rows", data.unit, listsUnits, { rows: "units" })];
  refill($("#lists"), lists.length > 1 ? lists : []);
  refill($("#tabs"), table.isUnits ? [] : rows);
}

// Each column has a name, and gives its text for a unit and the first of its matching rows.
function columnsOf(data, { table, listsUnits, amounts }) {
  const own = table.shown.map(column => ({ ...column, text: (_, row) => textOf(column, row) }));
  const ofUnits = data.columns.map(column => ({ ...column, text: unit => textOf(column, unit) }));
  const amount = text => ({ name: table.noun[1], isFixed: true, text });
  if (table.isUnits) return [...own, ...ofUnits.filter(({ name }) => !own.some(column => column.name === name))];
  if (listsUnits) return [amount(unit => number(amounts[unit])), ...ofUnits];
  return table.hasAmounts ? [...own, amount((_, row) => number(table.amounts[row]))] : own;
}

function heading({ name, isFixed, isText }, sort) {
  const label = button(`sort ${name}`, () => go(changed({ sort: sort === name ? `-${name}` : name })), name);
  const made = element("th", { scope: "col", className: isText ? "text" : "" }, isFixed ? name : label);
  if (sort?.replace(/^-/, "") === name) made.setAttribute("aria-sort", sort === name ? "ascending" : "descending");
  return made;
}

// `open(unit, row)` shows one large.
export function showListing(data, found, limit, open) {
  const { table, listsUnits } = found, columns = columnsOf(data, found);
  const entries = listsUnits
    ? found.units.slice(0, limit).map(unit => [unit, found.first[unit]])
    : earliest(found.rows, found.rowOrder, limit).map(row => [table.unit[row], row]);
  const lines = entries.map(([unit, row]) => {
    const name = button(`row ${unit} ${row}`, () => open(unit, listsUnits ? null : row), data.names[unit]);
    const cells = columns.map(({ text, isText }) => element("td", { className: isText ? "text" : "" }, text(unit, row) || (isText ? "" : "-")));
    return element("tr", {}, element("td", {}, name), ...cells);
  });
  const headings = [{ name: data.unit[0], isFixed: true }, ...columns].map(one => heading(one, found.state.get("sort")));
  showTabs(data, found);
  refill($("#listing thead"), [element("tr", {}, ...headings)]);
  refill($("#listing tbody"), lines);
  // A figure may sort by a column that is out of sight.
  const sorted = $("#listing [aria-sort]"), box = $("#listing").parentElement;
  if (sorted) box.scrollLeft += Math.max(0, sorted.getBoundingClientRect().right - box.getBoundingClientRect().right);
  const all = listsUnits ? found.units.length : found.rows.length;
  $("#more-rows").hidden = lines.length === all;
  $("#more-rows").textContent = `${number(lines.length)} of ${number(all)} rows. Show more`;
}
