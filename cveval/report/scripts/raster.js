// Draws a raster a pixel of the screen at a time, so that outlines and thin errors show at any zoom.

// The index of each pixel's mark, with `step` pixels each way made one. An error wins over the rest.
function scaled(layer, step) {
  if (layer.scaled.has(step)) return layer.scaled.get(step);
  const [fullWidth, fullHeight] = layer.size, width = Math.ceil(fullWidth / step), height = Math.ceil(fullHeight / step);
  const codes = new layer.codes.constructor(width * height);
  if (step === 1) {
    let at = 0;
    layer.codes.forEach((code, run) => codes.fill(code, at, (at += layer.lengths[run])));
  } else {
    const full = scaled(layer, 1).codes, weights = Uint8Array.from(layer.marks, (mark, code) => weightOf(layer, mark, code));
    for (let y = 0; y < fullHeight; y++) {
      for (let x = 0; x < fullWidth; x++) {
        const code = full[y * fullWidth + x], to = Math.floor(y / step) * width + Math.floor(x / step);
        if (weights[code] > weights[codes[to]] || (x % step === 0 && y % step === 0)) codes[to] = code;
      }
    }
  }
  layer.scaled.set(step, { codes, width, height });
  return layer.scaled.get(step);
}

// On a scale of colours, the level that is farthest from 0 wins.
function weightOf({ scale, marks }, mark, code) {
  if (!mark || !scale) return mark ? 1 + mark.isError : 0;
  const [low, high] = scale[0].map(Number), zero = 1 + ((marks.length - 2) * Math.max(0, -low)) / (high - low || 1);
  return 1 + Math.min(254, Math.abs(code - zero));
}

// The index of the mark at a point, which is given as shares of the width and the height.
export function codeAt(layer, x, y) {
  const { codes, width, height } = scaled(layer, 1);
  return codes[Math.floor(y * height) * width + Math.floor(x * width)];
}

// The box around the pixels of a row's marks, as shares of the width and the height.
export function extentOf(layer, row) {
  const { codes, width, height } = scaled(layer.source, 1), isOwn = layer.marks.map(mark => mark?.row === row);
  let left = width, top = height, right = 0, bottom = 0;
  for (let at = 0; isOwn.includes(true) && at < codes.length; at += width) {
    for (let x = 0; x < width; x++) {
      if (!isOwn[codes[at + x]]) continue;
      [left, right] = [Math.min(left, x), Math.max(right, x + 1)];
      [top, bottom] = [Math.min(top, at / width), at / width + 1];
    }
  }
  return right ? [left / width, top / height, (right - left) / width, (bottom - top) / height] : null;
}

function pixel(colour, alpha) {
  const value = parseInt(colour.slice(1), 16);
  return new Uint32Array(Uint8Array.of(value >> 16, value >> 8, value, 255 * alpha).buffer)[0];
}

// `whole` is where the raster would lie on the screen, and `clip` the part that is drawn.
export function paintRaster(pen, layer, whole, clip, chosenRow) {
  const [left, top, wide, high] = clip.map(Math.round);
  if (wide < 1 || high < 1) return;
  const { codes, width, height } = scaled(layer.source, Math.max(1, Math.ceil(layer.size[0] / whole[2]), Math.ceil(layer.size[1] / whole[3])));
  const indices = (count, start, from, length, size) =>
    Int32Array.from({ length: count + 2 }, (_, at) => Math.max(0, Math.min(size - 1, Math.floor(((start + at - 0.5 - from) / length) * size))));
  const xs = indices(wide, left, whole[0], whole[2], width), ys = indices(high, top, whole[1], whole[3], height);
  // An outline shows only around a paler inside.
  const opacity = Math.min(layer.opacity, layer.hasOutlines ? 0.45 : 1);
  const fill = mark => pixel(mark.colour, opacity * (mark.isFaint ? 0.3 : 1));
  const edge = mark => {
    if (mark.row === chosenRow) return pixel("#ffffff", 1);
    if (!layer.hasOutlines) return fill(mark);
    return pixel(mark.colour, mark.isFaint ? 0.4 : 1);
  };
  const [fills, edges] = [fill, edge].map(colour => Uint32Array.from(layer.marks, mark => (mark ? colour(mark) : 0)));
  const image = new ImageData(wide, high), pixels = new Uint32Array(image.data.buffer);
  for (let y = 0; y < high; y++) {
    const above = ys[y] * width, line = ys[y + 1] * width, below = ys[y + 2] * width;
    for (let x = 0; x < wide; x++) {
      const at = xs[x + 1], code = codes[line + at];
      const isInside = code === codes[above + at] && code === codes[below + at] && code === codes[line + xs[x]] && code === codes[line + xs[x + 2]];
      pixels[y * wide + x] = isInside ? fills[code] : edges[code];
    }
  }
  const canvas = new OffscreenCanvas(wide, high);
  canvas.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(canvas, left, top);
}
