// The path and the bounding box of each kind of shape.

// COCO's string of run lengths, which go down each column in turn.
function runsOf(text) {
  const runs = [];
  for (let at = 0; at < text.length; ) {
    let value = 0, weight = 1, code;
    do {
      code = text.charCodeAt(at++) - 48;
      value += (code & 31) * weight;
      weight *= 32;
    } while (code & 32);
    runs.push(value - (code & 16 ? weight : 0) + (runs.length > 2 ? runs.at(-2) : 0));
  }
  return runs;
}

// The edge of a mask, as x and y of both ends of each piece.
function maskEdges([height, text]) {
  const columns = new Map(), edges = [];
  let position = 0;
  runsOf(text).forEach((length, run) => {
    for (let start = position; run % 2 && start < position + length; ) {
      const x = Math.floor(start / height), stop = Math.min(position + length, (x + 1) * height);
      if (!columns.has(x)) columns.set(x, []);
      columns.get(x).push(start - x * height, stop - x * height);
      start = stop;
    }
    position += length;
  });
  // Between two columns, there is an edge wherever just one of them is set.
  const between = (x, ends) => {
    ends.sort((a, b) => a - b);
    for (let at = 0; at < ends.length; at += 2) if (ends[at] < ends[at + 1]) edges.push(x, ends[at], x, ends[at + 1]);
  };
  for (const [x, ends] of columns) {
    for (const y of ends) edges.push(x, y, x + 1, y);
    between(x, [...ends, ...(columns.get(x - 1) ?? [])]);
    if (!columns.has(x + 1)) between(x + 1, [...ends]);
  }
  return edges;
}

function bounds(points) {
  if (!points.length) return [0, 0, 0, 0];
  const least = [Infinity, Infinity], most = [-Infinity, -Infinity];
  points.forEach((value, at) => {
    least[at % 2] = Math.min(least[at % 2], value);
    most[at % 2] = Math.max(most[at % 2], value);
  });
  return [...least, most[0] - least[0], most[1] - least[1]];
}

export function outlineOf(kind, at) {
  const path = new Path2D();
  if (kind === "label") return { path, box: [at[0], at[1], 0, 0] };
  if (kind === "box" || kind === "bar") {
    path.rect(...at);
    return { path, box: at };
  }
  const points = kind === "mask" ? maskEdges(at) : at;
  for (let index = 0; index < points.length; index += 2) {
    if (kind === "mask" && index % 4 === 0) path.moveTo(points[index], points[index + 1]);
    else path.lineTo(points[index], points[index + 1]);
  }
  if (kind === "polygon") path.closePath();
  return { path, box: bounds(points) };
}
