// Finds the rows and the units that a state of the explorer asks for, and counts them.

export const UNCOUNTED = 0;
export const MATCHING = 2;
const COUNTED = 1, LAST = 2 ** 31;

// For each unit, and each group of those that are not listed: 2 if chosen, 1 if only outside the slice.
function scopeOf(data, state) {
  const only = state.get("only"), part = state.get("find")?.toLowerCase();
  const slice = data.slices.find(({ name }) => name === state.get("slice"));
  const scope = new Uint8Array(data.groups).fill(only === null && !part ? 1 : 0);
  data.names.forEach((name, unit) => {
    scope[unit] = (only === null || name === only) && (!part || name.toLowerCase().includes(part));
  });
  for (const unit of slice ? slice.units : scope.keys()) scope[unit] *= 2;
  return { scope, slice };
}

// The threshold that applies when this one is asked for.
export function thresholdOf({ steps, start, isExact }, asked) {
  if (asked === null || asked === "" || !Number.isFinite(+asked)) return start;
  return isExact ? +asked : steps.find(step => step >= +asked) ?? steps.at(-1);
}

function countedRows(table, from) {
  const status = new Uint8Array(table.unit.length).fill(COUNTED);
  if (!table.threshold) return status;
  const { codes } = table.columns.find(({ name }) => name === table.threshold.column);
  const isKept = Uint8Array.from([NaN, ...table.threshold.values], value => value >= from);
  for (let row = 0; row < status.length; row++) status[row] = isKept[codes[row]] ^ table.inverted[row];
  return status;
}

// For each row, a bit for each filter that it fails.
function failures(table, state) {
  const failed = new Uint32Array(table.unit.length);
  table.filters.forEach(({ name, columns }, bit) => {
    if (!state.has(name)) return;
    for (let row = 0; row < failed.length; row++) failed[row] |= 1 << bit;
    for (const { texts, codes } of columns) {
      const wanted = Uint8Array.from(texts, text => text === state.get(name));
      for (let row = 0; row < failed.length; row++) if (wanted[codes[row]]) failed[row] &= ~(1 << bit);
    }
  });
  return failed;
}

// How many rows each text of a filter would give, with the other filters as they are.
function tally(table, { columns, texts, indices }, bit, rows, failed) {
  const counts = new Float64Array(texts.length), countedFor = new Int32Array(texts.length).fill(-1);
  for (const row of rows) {
    if (failed[row] & ~(1 << bit)) continue;
    for (let at = 0; at < columns.length; at++) {
      const text = indices[at][columns[at].codes[row]];
      if (countedFor[text] !== row) counts[text] += table.amounts[row];
      countedFor[text] = row;
    }
  }
  return counts;
}

function ratios(table, state, rows) {
  const named = wanted => table.columns.find(({ name }) => name === wanted);
  const { texts, codes } = named(table.ratios.column), counts = new Float64Array(texts.length);
  const narrowing = table.filters
    .filter(({ name }) => table.ratios.within.includes(name))
    .map(({ name, columns }) => ({ name, columns: named(name) ? [named(name)] : columns }));
  const failed = failures({ ...table, filters: narrowing }, state);
  for (const row of rows) if (!failed[row]) counts[codes[row]] += table.amounts[row];
  const sum = weights => texts.reduce((total, text, code) => total + (weights[text] ?? 0) * counts[code], 0);
  return Object.entries(table.ratios.terms).map(([name, terms]) => [name, ...terms.map(sum)]);
}

// Less for a row that comes earlier. Blanks come last.
function keyOf({ codes }, isFalling) {
  return at => (codes[at] ? (isFalling ? LAST - codes[at] : codes[at]) : LAST);
}

function ordering(data, table, state) {
  const listsUnits = table.isUnits || state.get("rows") === "units";
  const find = (columns, sort) => columns.find(({ name }) => name === sort.replace(/^-/, ""));
  const asked = state.get("sort") ?? "", isFalling = asked.startsWith("-");
  const unitSort = listsUnits && find(data.columns, asked), rowSort = !unitSort && find(table.columns, asked);
  if (rowSort) return { listsUnits, rowSort, rowKey: keyOf(rowSort, isFalling) };
  const usual = find(table.columns, table.sort), key = usual ? keyOf(usual, table.sort.startsWith("-")) : () => 0;
  const rowKey = row => (table.errors[row] ? 0 : 2 * LAST) + key(row);
  return { listsUnits, unitSort, rowKey, unitKey: unitSort && keyOf(unitSort, isFalling) };
}

export function query(data, state) {
  const table = data.tables.find(({ noun }) => noun[0] === state.get("list")) ?? data.tables[0];
  const { scope, slice } = scopeOf(data, state), listed = data.names.length;
  const from = table.threshold && thresholdOf(table.threshold, state.get("from"));
  const status = countedRows(table, from), failed = failures(table, state);
  const { listsUnits, rowSort, unitSort, rowKey, unitKey } = ordering(data, table, state);
  const active = table.filters.filter(({ name }) => state.has(name));
  const amounts = new Float64Array(listed), errors = new Float64Array(listed), first = new Int32Array(listed).fill(-1);
  const inScope = [], rows = [];
  let total = 0, inAllSlices = 0, unlisted = 0;
  for (let row = 0; row < status.length; row++) {
    const unit = table.unit[row], amount = table.amounts[row];
    if (status[row] === UNCOUNTED || !scope[unit]) continue;
    if (!failed[row]) inAllSlices += amount;
    if (scope[unit] < 2) continue;
    inScope.push(row);
    if (failed[row]) continue;
    status[row] = MATCHING;
    total += amount;
    if (unit >= listed) {
      unlisted += amount;
      continue;
    }
    rows.push(row);
    amounts[unit] += amount;
    errors[unit] += amount * table.errors[row];
    if (first[unit] < 0 || rowKey(row) < rowKey(first[unit])) first[unit] = row;
  }
  // With no filter, a unit that has no items is listed too.
  const units = [...data.order].filter(unit => scope[unit] === 2 && (first[unit] >= 0 || !active.length));
  const followsRows = Boolean(rowSort) || active.length > 0;
  const firstKey = unitKey || (unit => (first[unit] < 0 ? 4 * LAST : rowKey(first[unit])));
  if (followsRows || unitSort) units.sort((a, b) => firstKey(a) - firstKey(b) || errors[b] - errors[a] || amounts[b] - amounts[a]);
  // The units' own order and metrics are for the first threshold.
  const isMoved = Boolean(table.threshold) && from !== table.threshold.start;
  if (isMoved && !followsRows && !unitSort) units.sort((a, b) => errors[b] - errors[a]);
  const position = new Int32Array(listed).fill(-1);
  units.forEach((unit, at) => (position[unit] = at));
  return {
    state, table, slice, from, active, listsUnits, followsRows, status, rows, units, position, first, amounts,
    errors, isMoved, total, inAllSlices, unlisted, rowKey, firstKey, rowSort, unitSort,
    rowOrder: (a, b) => rowKey(a) - rowKey(b) || position[table.unit[a]] - position[table.unit[b]] || a - b,
    tallies: table.filters.map((filter, bit) => filter.hasControl && tally(table, filter, bit, inScope, failed)),
    ratios: table.ratios ? ratios(table, state, inScope) : [],
  };
}

// The first `count` of many rows, without sorting them all.
export function earliest(rows, order, count) {
  let kept = [], last = null;
  for (const row of rows) {
    if (last !== null && order(row, last) > 0) continue;
    if (kept.push(row) < 4 * count) continue;
    kept = kept.sort(order).slice(0, count);
    last = kept.at(-1);
  }
  return kept.sort(order).slice(0, count);
}

// The pictures of what was found, in its order, each with the first of its matching rows.
export function picturesOf(data, found) {
  const { table, status, position, rowOrder } = found, shown = [];
  for (const picture of data.pictures) {
    if (position[picture.unit] < 0) continue;
    if (!picture.rows) shown.push({ picture, unit: picture.unit, row: found.first[picture.unit] });
    else if (data.tables[picture.table] === table) {
      const [row] = picture.rows.filter(one => status[one] === MATCHING).sort(rowOrder);
      if (row !== undefined) shown.push({ picture, unit: picture.unit, row });
    }
  }
  const key = ({ row, unit }) => (!found.followsRows || found.unitSort ? 0 : row < 0 ? found.firstKey(unit) : found.rowKey(row));
  return shown.sort((a, b) => key(a) - key(b) || position[a.unit] - position[b.unit]);
}

// Which rows of a table count, where the reader has chosen another table.
export function usualStatus(table) {
  return (table.usualStatus ??= countedRows(table, table.threshold?.start));
}
