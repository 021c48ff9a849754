// The explorer of detections. explorer.py says what its data holds.

// After the five error types. A missed object is one of GT that no kept prediction hits.
const TP = 5, GT = 6, PAGE = 12;
const COLOURS = { hit: "#3ccd82", false: "#fa5a55", missed: "#ffb928", found: "#dfe4ec" };

// The outline of a mask, from COCO's string of run lengths, which go down each column in turn.
function maskOutline([height, text]) {
  const runs = [], columns = new Map(), path = new Path2D();
  for (let at = 0; at < text.length; ) {
    let value = 0, weight = 1, code;
    do {
      code = text.charCodeAt(at++) - 48;
      value += (code & 31) * weight;
      weight *= 32;
    } while (code & 32);
    runs.push(value - (code & 16 ? weight : 0) + (runs.length > 2 ? runs.at(-2) : 0));
  }
  let position = 0;
  runs.forEach((length, run) => {
    for (let start = position; run % 2 && start < position + length; ) {
      const x = Math.floor(start / height), stop = Math.min(position + length, (x + 1) * height);
      if (!columns.has(x)) columns.set(x, []);
      columns.get(x).push(start - x * height, stop - x * height);
      start = stop;
    }
    position += length;
  });
  const line = (x, y, toX, toY) => (path.moveTo(x, y), path.lineTo(toX, toY));
  // Between two columns, there is an edge wherever just one of them is set.
  const between = (x, ends) => {
    ends.sort((a, b) => a - b);
    for (let at = 0; at < ends.length; at += 2) if (ends[at] < ends[at + 1]) line(x, ends[at], x, ends[at + 1]);
  };
  for (const [x, ends] of columns) {
    for (const y of ends) line(x, y, x + 1, y);
    between(x, [...ends, ...(columns.get(x - 1) ?? [])]);
    if (!columns.has(x + 1)) between(x + 1, [...ends]);
  }
  return path;
}

function polygonOutline(points) {
  const path = new Path2D();
  for (const point of points) path.lineTo(...point);
  path.closePath();
  return path;
}

async function unpack(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function explore(section) {
  const data = await unpack($("#explorer-data").textContent), photographs = JSON.parse($("#explorer-photographs").textContent);
  const [slider, typed, byClass, byKind, bySlice] = ["threshold", "typed", "class", "kind", "slice"].map(name => $(`#by-${name}`));
  const number = new Intl.NumberFormat("en").format, plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
  // What a filter or a bar stands for: its name, meaning, colour and kinds.
  const groups = [
    ["TP", "true positives", COLOURS.hit, [TP]],
    ["FP", "false positives", COLOURS.false, [0, 1, 2, 3, 4]],
    ...data.errorTypes.map(([name, meaning], kind) => [name, meaning, COLOURS.false, [kind]]),
    ["FN", "missed objects", COLOURS.missed, [GT]],
  ];
  for (const scene of data.scenes) {
    const [kind, label, level, cell, score, overlap, box, shape] = scene.marks;
    scene.marks = kind.map((_, at) => ({
      kind: kind[at], label: label[at], level: level[at], cell: cell[at],
      score: score[at], overlap: overlap[at], box: box[at], shape: shape[at],
    }));
  }
  let cell = null, limit = PAGE, listed = [], filter;

  function readFilter() {
    const kinds = groups.find(([name]) => name === byKind.value)?.[3] ?? [0, 1, 2, 3, 4, TP, GT];
    const inSlice = data.memberships.map(own => !bySlice.value || own.includes(+bySlice.value));
    filter = { at: +slider.value, label: byClass.value ? +byClass.value : null, kinds, inSlice, cell: +cell?.dataset.cell };
  }
  // A prediction that is kept, or an object that is missed.
  const isCounted = (kind, level) => level > filter.at !== (kind === GT);
  const isMatching = ({ kind, label, level, cell: own }) =>
    cell ? own === filter.cell
      : isCounted(kind, level) && filter.kinds.includes(kind) && (filter.label ?? label) === label;

  function count() {
    const [membership, label, kind, level, amount] = data.counts, totals = new Float64Array(GT + 1);
    for (let row = 0; row < amount.length; row++) {
      const isChosen = filter.inSlice[membership[row]] && (filter.label ?? label[row]) === label[row];
      if (isChosen && isCounted(kind[row], level[row])) totals[kind[row]] += amount[row];
    }
    return kinds => kinds.reduce((sum, one) => sum + totals[one], 0);
  }

  function drawn(mark) {
    const { kind, label, level, score, overlap, box, shape } = mark, name = data.classes[label];
    const state = kind === TP ? "hit" : kind !== GT ? "false" : level > filter.at ? "found" : "missed";
    const what = kind === TP ? "TP" : data.errorTypes[kind]?.[0] ?? state;
    const short = name.length > 24 ? `${name.slice(0, 23)}…` : name;
    const rest = kind === GT ? what : `${score.toFixed(2)} ${what}`;
    if (shape && data.shape !== "keypoints") mark.path ??= (data.shape === "masks" ? maskOutline : polygonOutline)(shape);
    return {
      box, score, path: mark.path, points: data.shape === "keypoints" && shape ? shape : null,
      colour: COLOURS[state], dashed: kind === GT, strong: isMatching(mark), tag: `${short} ${rest}`,
      description: `${name} ${rest}` + (overlap ? `, ${data.similarity} ${overlap.toFixed(2)}` : ""),
      // Drawn last, and so on top: what matches, then errors, then the higher score.
      order: 2 * isMatching(mark) + (state !== "hit"),
    };
  }

  function sceneOf({ source, at, counts }, sides = { gt: true, pred: true }) {
    if (photographs[at] && !source.image) (source.image = new Image()).src = photographs[at];
    const shown = source.marks.filter(({ kind, level }) => (kind === GT ? sides.gt : sides.pred && level > filter.at));
    const marks = shown.map(drawn).sort((a, b) => a.order - b.order || a.score - b.score);
    const note = Object.entries(counts).filter(([, n]) => n).map(([name, n]) => `${number(n)} ${name}`).join(", ");
    return { name: source.name, size: source.size, image: source.image, note, marks };
  }

  // The images that have something that matches, those with the most such errors first.
  function matchingScenes() {
    const scenes = data.scenes.map((source, at) => {
      const matching = filter.inSlice[source.membership] ? source.marks.filter(isMatching) : [];
      const of = test => matching.filter(mark => test(mark.kind)).length;
      const counts = { TP: of(kind => kind === TP), FP: of(kind => kind < TP), FN: of(kind => kind === GT) };
      return { source, at, counts, matching: matching.length, errors: counts.FP + counts.FN };
    });
    return scenes.filter(one => one.matching).sort((a, b) => b.errors - a.errors || b.matching - a.matching);
  }

  function drawThumbnails() {
    const holder = $("#scenes"), shown = listed.slice(0, limit);
    while (holder.children.length > shown.length) holder.lastChild.remove();
    while (holder.children.length < shown.length) {
      const at = holder.children.length, button = element("button", element("canvas"));
      const sides = () => ({ gt: $("#viewer-gt").checked, pred: $("#viewer-pred").checked });
      button.addEventListener("click", () => openViewer(listed.length, n => sceneOf(listed[n], sides()), at));
      holder.append(element("figure", button, element("figcaption", element("b"), element("span"))));
    }
    shown.forEach((entry, at) => {
      const figure = holder.children[at], scene = sceneOf(entry);
      $("b", figure).textContent = scene.name;
      $("span", figure).textContent = scene.note;
      $("button", figure).ariaLabel = `Open ${scene.name}`;
      paint($("canvas", figure), scene);
      if (scene.image && !scene.image.complete) scene.image.onload = redraw;
    });
    $("#more").hidden = listed.length <= limit;
  }
  let isDue = false;
  function redraw() {
    if (!isDue) requestAnimationFrame(() => ((isDue = false), drawThumbnails()));
    isDue = true;
  }

  const bars = groups.map(([name, meaning, colour]) => {
    const bar = element("i"), label = element("span", element("b", name), " ", meaning);
    const button = element("button", label, element("output"), bar);
    bar.style.background = colour;
    button.dataset.kind = name;
    button.addEventListener("click", () => {
      byKind.value = byKind.value === name ? "" : name;
      change();
    });
    byKind.add(new Option(`${name}: ${meaning}`, name));
    return button;
  });

  function update() {
    readFilter();
    const total = count(), amounts = groups.map(group => total(group[3])), most = Math.max(1, ...amounts);
    const [hits, falses, missed] = [amounts[0], amounts[1], amounts.at(-1)];
    const ratios = { precision: hits / (hits + falses), recall: hits / (hits + missed), F1: (2 * hits) / (2 * hits + falses + missed) };
    for (const [name, value] of Object.entries(ratios)) $(`#count-${name}`).value = isNaN(value) ? "-" : value.toFixed(4);
    bars.forEach((button, at) => {
      $("output", button).value = number(amounts[at]);
      $("i", button).style.width = `${(100 * amounts[at]) / most}%`;
      button.ariaPressed = button.dataset.kind === byKind.value;
    });
    typed.value = slider.ariaValueText = data.grid[filter.at];
    for (const other of $$("#confusion [aria-pressed]")) other.removeAttribute("aria-pressed");
    if (cell) cell.ariaPressed = true;
    listed = matchingScenes();
    const all = cell ? +cell.dataset.amount : total(filter.kinds), held = listed.reduce((sum, one) => sum + one.matching, 0);
    const where = held === all ? `in ${plural(listed.length, "image")}` : `of which this page holds ${number(held)}, in ${plural(listed.length, "image")}`;
    $("#matching").textContent = (cell ? `${describeCell(cell, false)}: ` : "") + (all ? `${plural(all, "object")}, ${where}.` : "No object matches.");
    redraw();
  }
  function change(chosen = null) {
    [cell, limit] = [chosen, PAGE];
    update();
  }
  function reveal() {
    section.scrollIntoView();
    $("#matching").focus();
  }
  function reset(chosen) {
    slider.value = data.start;
    byClass.value = byKind.value = bySlice.value = "";
    change(chosen);
  }

  $("#kinds").append(...bars);
  const order = new Intl.Collator("en", { numeric: true }).compare, present = [...new Set(data.counts[1])];
  for (const at of present.sort((a, b) => order(data.classes[a], data.classes[b]))) byClass.add(new Option(data.classes[at], at));
  data.slices.forEach((name, at) => bySlice.add(new Option(name, at)));
  bySlice.parentNode.hidden = !data.slices.length;
  slider.max = data.grid.length - 1;
  for (const control of [slider, byClass, byKind, bySlice]) control.addEventListener("input", () => change());
  typed.addEventListener("change", () => {
    const wanted = parseFloat(typed.value.replace(",", ".")), at = data.grid.findIndex(value => value >= wanted);
    if (!isNaN(wanted)) slider.value = at < 0 ? slider.max : at;
    change();
  });
  $("#reset").addEventListener("click", () => reset());
  $("#more").addEventListener("click", () => {
    const first = limit;
    limit += 2 * PAGE;
    drawThumbnails();
    $$("#scenes button")[first].focus();
  });
  $("#confusion")?.addEventListener("click", ({ target }) => {
    if (!target.dataset.cell) return;
    // The matrix is of all images, at the first threshold.
    reset(target);
    reveal();
  });
  for (const bar of $$('[id^="cost-"]')) {
    bar.addEventListener("click", () => {
      const name = bar.id.slice("cost-".length);
      byKind.value = { FalsePos: "FP", FalseNeg: "FN", Miss: "FN" }[name] ?? name;
      change();
      reveal();
    });
  }
  addEventListener("resize", redraw);
  reset();
  drawThumbnails();
  section.removeAttribute("aria-busy");
}

if ($("#explorer")) explore($("#explorer"));
