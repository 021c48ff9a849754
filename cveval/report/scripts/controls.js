// The explorer's filters: the threshold, the menus, and the bars with their counts.

import { changed, go } from "./address.js";
import { $, alphabetical, button, element, number, refill, swatch } from "./dom.js";
import { thresholdOf } from "./query.js";

const MOST_BARS = 8, MOST_CHOICES = 1500;

const choose = (name, text) => go(changed({ [name]: text }));

function menu(name, choices, chosen) {
  const select = element("select", { name, onchange: () => choose(name, select.value || null) }, new Option("all", ""));
  select.dataset.key = `menu ${name}`;
  const offered = choices.sort((a, b) => (b[0] === chosen) - (a[0] === chosen) || b[1] - a[1]).slice(0, MOST_CHOICES);
  offered.sort(([a], [b]) => alphabetical(a, b));
  select.append(...offered.map(([text, count]) => new Option(`${text} (${number(count)})`, text)));
  const rest = choices.length - offered.length;
  if (rest) select.add(element("option", { disabled: true }, `and ${number(rest)} rarer ones`));
  select.value = chosen ?? "";
  return element("label", {}, name, select);
}

// The texts of a filter that some row has, or that is chosen, with their counts.
function choicesOf(filter, counts, chosen, withEmpty = false) {
  const choices = filter.texts.map((text, at) => [text, counts[at]]);
  return choices.filter(([text, count]) => text && (count || withEmpty || text === chosen));
}

function menus(data, { table, state, tallies }) {
  const made = table.filters.flatMap((filter, at) => {
    const hasAllBars = table.bars.includes(filter.name) && filter.texts.length <= MOST_BARS + 1;
    if (!filter.hasControl || hasAllBars) return [];
    const chosen = state.get(filter.name);
    return menu(filter.name, choicesOf(filter, tallies[at], chosen), chosen);
  });
  const slices = data.slices.map(({ name, size }) => [name, size]);
  return slices.length ? [...made, menu("slice", slices, state.get("slice"))] : made;
}

function bars({ table, state, tallies }, name) {
  const at = table.filters.findIndex(filter => filter.name === name), filter = table.filters[at];
  const chosen = state.get(name), hasMeaning = text => table.marks.some(([value]) => value === text);
  const isRanked = filter.texts.length > MOST_BARS + 1 || !filter.texts.some(hasMeaning);
  const choices = choicesOf(filter, tallies[at], chosen, !isRanked);
  if (isRanked) choices.sort((a, b) => b[1] - a[1]);
  const most = choices.reduce((found, [, count]) => Math.max(found, count), 1);
  const made = choices.slice(0, MOST_BARS).map(([text, count]) => {
    const [, meaning, colour] = table.marks.find(([value]) => value === text) ?? [];
    const bar = swatch(colour ?? "var(--accent)"), label = element("span", {}, element("b", {}, text), ` ${meaning ?? ""}`);
    bar.style.width = `${(100 * count) / most}%`;
    const one = button(`${name}=${text}`, () => choose(name, text === chosen ? null : text), label, element("output", {}, number(count)), bar);
    one.setAttribute("aria-pressed", text === chosen);
    return one;
  });
  const rest = choices.length - made.length;
  const more = rest ? [element("p", { className: "note" }, `and ${number(rest)} more, in the menu`)] : [];
  return made.length ? element("div", { className: "bars" }, element("h3", {}, name), ...made, ...more) : [];
}

function ratio([name, above, below]) {
  const value = element("output", { name }, below ? (above / below).toFixed(4) : "-");
  return element("div", { title: `${number(above)} / ${number(below)}` }, element("dt", {}, name), element("dd", {}, value));
}

// Each filter that applies, as a button that removes it.
function chips({ state, active, table, from, slice }) {
  // An address may be older than the page, and name a slice that it lacks.
  const labels = [...active.map(({ name }) => [name, name]), ...(slice ? [["slice", "slice"]] : []), ["only", "only"], ["find", "name has"]];
  const texts = labels.filter(([key]) => state.has(key)).map(([key, label]) => [key, `${label}: ${state.get(key)}`]);
  if (table.threshold && from !== table.threshold.start) texts.push(["from", `${table.threshold.column} from ${from}`]);
  const remove = next => {
    go(next);
    $("#matching").focus({ preventScroll: true });
  };
  const made = texts.map(([key, text]) => button(`chip ${key}`, () => remove(changed({ [key]: null })), `${text} ×`));
  for (const one of made) one.setAttribute("aria-label", `Remove ${one.textContent.slice(0, -2)}`);
  return made.length ? [...made, button("reset", () => remove(new URLSearchParams()), "Reset")] : [];
}

function showThreshold({ table, from }, preview) {
  const { threshold } = table, slider = $("#by-threshold"), typed = $("#by-typed"), message = $("#by-message");
  $(".threshold").hidden = !threshold;
  if (!threshold) return;
  const { steps, column } = threshold, step = steps.findIndex(value => value >= from);
  $(".threshold label").textContent = `${column} from`;
  Object.assign(slider, { max: steps.length - 1, value: step < 0 ? steps.length : step });
  slider.setAttribute("aria-valuetext", (typed.value = from));
  message.textContent = "";
  slider.oninput = () => preview(changed({ from: steps[slider.value] }));
  slider.onchange = () => go(changed({ from: steps[slider.value] }), { run: "from" });
  typed.onchange = () => {
    const text = typed.value.trim().replace(",", "."), isValid = text !== "" && +text >= steps[0] && +text <= steps.at(-1);
    if (!isValid) {
      message.textContent = `Give a number from ${steps[0]} to ${steps.at(-1)}. The counts are still for ${from}.`;
      return;
    }
    const used = thresholdOf(threshold, text);
    choose("from", used);
    if (used !== +text) message.textContent = `This page has so many scores that it keeps them in steps. ${used} is the next.`;
  };
}

// `preview` shows a state without putting it into the address.
export function showControls(data, found, preview) {
  showThreshold(found, preview);
  refill($("#menus"), menus(data, found));
  refill($("#bars"), found.table.bars.flatMap(name => bars(found, name)));
  refill($("#chips"), chips(found));
  $("#ratios").replaceChildren(...found.ratios.map(ratio));
  $(".facets").hidden = !found.table.bars.length && !found.ratios.length;
  const find = $("#by-name");
  if (find.value !== (found.state.get("find") ?? "")) find.value = found.state.get("find") ?? "";
  find.oninput = () => go(changed({ find: find.value || null }), { run: "find" });
}
