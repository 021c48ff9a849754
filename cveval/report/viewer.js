// Draws a scene, and shows one large, with zoom.
// A scene is {name, note, size, image, marks}. A mark is {box, path, points, colour, ...}.

const LETTERING = "600 12px system-ui, sans-serif", TAG_HEIGHT = 17, MOST_TAGS = 200;

// Draws in CSS pixels, with the image's point (x, y) at the centre. Returns the scale in use.
function paint(canvas, scene, { zoom = 1, x, y, tags = false, chosen } = {}) {
  const width = canvas.clientWidth, height = canvas.clientHeight, [wide, high] = scene.size;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const pen = canvas.getContext("2d"), scale = zoom * Math.min(width / wide, height / high);
  const left = width / 2 - (x ?? wide / 2) * scale, top = height / 2 - (y ?? high / 2) * scale;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.save();
  pen.transform(scale, 0, 0, scale, left, top);
  pen.fillStyle = "#252c39";
  pen.fillRect(0, 0, wide, high);
  if (scene.image?.naturalWidth) {
    pen.imageSmoothingEnabled = (scale * wide) / scene.image.naturalWidth < 3;
    pen.drawImage(scene.image, 0, 0, wide, high);
  }
  for (const mark of scene.marks) outline(pen, mark, scale, mark === chosen);
  pen.restore();
  if (tags) {
    const onScreen = ([x, y, w, h]) => [left + x * scale, top + y * scale, w * scale, h * scale];
    const marks = scene.marks.map(mark => ({ ...mark, box: onScreen(mark.box) }));
    for (const [[x, y, w, h], mark] of placeTags(pen, marks, [0, 0, width, height])) {
      pen.fillStyle = mark.colour;
      pen.fillRect(x, y, w, h);
      pen.fillStyle = "#10141b";
      pen.fillText(mark.tag, x + 4, y + 12.5);
    }
  }
  return scale;
}

function outline(pen, mark, scale, isChosen) {
  const width = isChosen ? 3.5 : mark.strong ? 2 : 1;
  pen.globalAlpha = mark.strong || isChosen ? 1 : 0.5;
  pen.lineJoin = "round";
  pen.fillStyle = mark.colour;
  // A dark edge keeps a line visible on any photograph.
  for (const [colour, extra] of [["#0007", 1.5], [mark.colour, 0]]) {
    pen.strokeStyle = colour;
    pen.lineWidth = (width + extra) / scale;
    pen.lineCap = mark.path ? "square" : "butt";
    pen.setLineDash(mark.dashed && !mark.path ? [6 / scale, 3 / scale] : []);
    if (mark.path) pen.stroke(mark.path);
    else pen.strokeRect(...mark.box);
  }
  for (const [x, y] of mark.points ?? []) {
    pen.beginPath();
    pen.arc(x, y, (width + 2) / scale, 0, 2 * Math.PI);
    pen.setLineDash([]);
    pen.strokeStyle = "#000a";
    pen.stroke();
    pen.fill();
  }
  pen.globalAlpha = 1;
}

// A tag goes beside its box, where it covers no other tag and no small object. If there is no such
// place it is left out, and zooming in makes room for it.
function placeTags(pen, marks, screen) {
  const meets = (a, b) =>
    a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
  const visible = marks.filter(mark => meets(mark.box, screen)), placed = [];
  const taken = visible.map(mark => mark.box).filter(box => Math.min(box[2], box[3]) < 3 * TAG_HEIGHT);
  pen.font = LETTERING;
  for (const mark of visible.filter(mark => mark.strong).reverse().slice(0, MOST_TAGS)) {
    const [x, y, w, h] = mark.box, length = pen.measureText(mark.tag).width + 8;
    const above = y - TAG_HEIGHT - 1, below = y + h + 1, flush = x + w - length;
    const place = [[x - 1, above], [x - 1, below], [flush, above], [flush, below], [x + w + 1, y], [x - length - 1, y]]
      .map(([x, y]) => [clamp(x, 0, screen[2] - length), clamp(y, 0, screen[3] - TAG_HEIGHT), length, TAG_HEIGHT])
      .find(place => !taken.some(other => meets(place, other)));
    if (place) {
      taken.push(place);
      placed.push([place, mark]);
    }
  }
  return placed;
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

// `sceneAt(index)` gives each of `count` scenes.
const openViewer = (() => {
  const dialog = $("#viewer");
  if (!dialog) return null;
  const canvas = $("canvas", dialog), list = $("#viewer-objects"), fingers = new Map();
  let source, index, scene, view, scale;

  function draw() {
    view.x = clamp(view.x, 0, scene.size[0]);
    view.y = clamp(view.y, 0, scene.size[1]);
    scale = paint(canvas, scene, { ...view, tags: $("#viewer-tags")?.checked });
    $("#viewer-zoom").value = `${Math.round(100 * view.zoom)}%`;
  }
  function fit() {
    view = { zoom: 1, x: scene.size[0] / 2, y: scene.size[1] / 2 };
  }
  // The point that is (dx, dy) from the centre stays where it is.
  function zoomBy(factor, dx = 0, dy = 0) {
    const zoom = clamp(view.zoom * factor, 1, 200), shift = (1 - view.zoom / zoom) / scale;
    Object.assign(view, { zoom, x: view.x + dx * shift, y: view.y + dy * shift });
    if (zoom === 1) fit();
    draw();
  }
  function pan(dx, dy) {
    view.x += dx / scale;
    view.y += dy / scale;
    draw();
  }
  function zoomTo(mark) {
    const [x, y, w, h] = mark.box, room = Math.min(canvas.clientWidth / w, canvas.clientHeight / h);
    const zoom = clamp(((0.6 * room) / scale) * view.zoom || 1, 1, 30);
    view = { zoom, x: x + w / 2, y: y + h / 2, chosen: mark };
    draw();
  }
  function load() {
    scene = source.sceneAt(index);
    $("#viewer-name").textContent = scene.name;
    $("#viewer-note").textContent = `${scene.note} (${index + 1} of ${source.count})`;
    list?.replaceChildren(...scene.marks.filter(mark => mark.strong).reverse().map(mark => {
      const button = element("button", swatch(mark.colour), mark.description);
      button.addEventListener("click", () => zoomTo(mark));
      return element("li", button);
    }));
    if (scene.image && !scene.image.complete) scene.image.addEventListener("load", draw, { once: true });
  }
  function show(at) {
    index = (at + source.count) % source.count;
    load();
    fit();
    draw();
  }

  const actions = {
    previous: () => show(index - 1),
    next: () => show(index + 1),
    in: () => zoomBy(1.5),
    out: () => zoomBy(1 / 1.5),
    fit: () => zoomBy(0),
    close: () => dialog.close(),
  };
  const keys = {
    "+": actions.in, "=": actions.in, "-": actions.out, 0: actions.fit,
    PageUp: actions.previous, PageDown: actions.next,
    ArrowLeft: () => (view.zoom > 1 ? pan(-60, 0) : actions.previous()),
    ArrowRight: () => (view.zoom > 1 ? pan(60, 0) : actions.next()),
    ArrowUp: () => view.zoom > 1 && pan(0, -60),
    ArrowDown: () => view.zoom > 1 && pan(0, 60),
  };
  for (const button of $$("[data-action]", dialog)) {
    button.addEventListener("click", actions[button.dataset.action]);
  }
  dialog.addEventListener("keydown", event => {
    const isTheirs = event.target.type === "radio" && event.key.startsWith("Arrow");
    if (!keys[event.key] || isTheirs || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  dialog.addEventListener("change", () => (load(), draw()));
  canvas.addEventListener("wheel", event => {
    event.preventDefault();
    const dx = event.offsetX - canvas.clientWidth / 2, dy = event.offsetY - canvas.clientHeight / 2;
    zoomBy(event.deltaY < 0 ? 1.25 : 0.8, dx, dy);
  }, { passive: false });
  canvas.addEventListener("pointerdown", event => {
    canvas.setPointerCapture(event.pointerId);
    fingers.set(event.pointerId, event);
  });
  canvas.addEventListener("pointermove", event => {
    const before = fingers.get(event.pointerId);
    if (!before) return;
    const other = [...fingers.values()].find(finger => finger !== before);
    const gap = finger => Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
    if (other) zoomBy(gap(event) / gap(before));
    else if (view.zoom > 1) pan(before.clientX - event.clientX, before.clientY - event.clientY);
    fingers.set(event.pointerId, event);
  });
  canvas.addEventListener("lostpointercapture", event => fingers.delete(event.pointerId));
  new ResizeObserver(() => dialog.open && draw()).observe(canvas);

  return (count, sceneAt, at) => {
    source = { count, sceneAt };
    dialog.showModal();
    canvas.focus();
    show(at);
  };
})();

// Pictures that a task has drawn itself, each in one or more panels.
if ($("#worst figure")) {
  const figures = $$("#worst figure");
  const shown = figure => $("img:not([hidden])", figure) ?? $("img", figure);
  const sceneAt = at => {
    const image = shown(figures[at]), [name, note] = $("figcaption", figures[at]).children;
    const size = [image.naturalWidth, image.naturalHeight];
    return { name: name.textContent, note: note.textContent, size, image, marks: [] };
  };
  figures.forEach((figure, at) => {
    $("button", figure).addEventListener("click", () => openViewer(figures.length, sceneAt, at));
  });
  for (const radio of $$(".toggle input")) {
    radio.addEventListener("change", () => {
      for (const other of $$(".toggle input")) other.checked = other.value === radio.value;
      for (const image of $$("#worst img")) image.hidden = image.dataset.panel !== radio.value;
    });
  }
}
