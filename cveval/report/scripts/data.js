// Unpacks what explorer.py and arrays.py put into the page.

import { $ } from "./dom.js";

const ARRAYS = { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array };

function readArray(bytes, [start, length, width, isSummed]) {
  const array = new ARRAYS[width](length);
  for (let plane = 0; plane < width; plane++) {
    const from = start + plane * length, shift = 8 * plane;
    for (let at = 0; at < length; at++) array[at] |= bytes[from + at] << shift;
  }
  if (isSummed) for (let at = 1; at < length; at++) array[at] += array[at - 1];
  return array;
}

// Puts each array in the place of what stands for it. Pictures are done when they are first drawn.
function withArrays(value, bytes) {
  for (const [key, member] of Object.entries(value)) {
    if (member?.array) value[key] = readArray(bytes, member.array);
    else if (member?.numbers) value[key] = member.numbers;
  }
  return value;
}

async function inflate(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

// A filter has the columns that it looks in, and the texts that it offers.
function filtersOf(table) {
  const named = name => table.columns.find(column => column.name === name);
  const shared = table.either.flatMap(([, names]) => names);
  const hasControl = ({ name, isHidden }) => table.bars.includes(name) || !(isHidden || shared.includes(name));
  const wide = table.either.map(([name, names]) => ({ name, columns: names.map(named), hasControl: true }));
  const own = table.columns
    .filter(({ name, isText, isHidden }) => isText && !(isHidden && shared.includes(name)) && !wide.some(filter => filter.name === name))
    .map(one => ({ name: one.name, columns: [one], hasControl: hasControl(one) }));
  return [...wide, ...own].map(filter => {
    const texts = [...new Set(filter.columns.flatMap(column => column.texts))];
    const index = new Map(texts.map((text, at) => [text, at]));
    const indices = filter.columns.map(column => Int32Array.from(column.texts, text => index.get(text)));
    return { ...filter, texts, indices };
  });
}

export async function loadData() {
  const buffer = await inflate($("#explorer-data").textContent);
  const length = new DataView(buffer).getUint32(0, true), bytes = new Uint8Array(buffer, 4 + length);
  const data = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  data.unpack = value => withArrays(value, bytes);
  const columns = data.tables.flatMap(table => table.columns);
  for (const one of [data, ...data.columns, ...data.slices, ...data.tables, ...columns]) data.unpack(one);
  for (const table of data.tables) {
    table.filters = filtersOf(table);
    table.shown = table.columns.filter(column => !column.isHidden);
    table.isUnits = table.noun[0] === data.unit[0];
  }
  data.rank = new Uint32Array(data.names.length);
  data.order.forEach((unit, rank) => (data.rank[unit] = rank));
  data.photos = JSON.parse($("#explorer-photos").textContent);
  return data;
}

export const textOf = (column, row) => column.texts[column.codes[row]];

// The first `count` values that a row has, each after the name of its column.
export function describe(columns, row, count = Infinity) {
  const filled = columns.filter(column => column.codes[row]).slice(0, count);
  return filled.map(column => `${column.name} ${textOf(column, row)}`).join(" · ");
}
