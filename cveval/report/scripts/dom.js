// Small helpers for finding and making elements.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

// A child that is a string becomes text, so no name from the input is ever read as markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(background, className = "") {
  const made = element("i", { className });
  made.style.background = background;
  return made;
}

// Replaces the children. If one had the focus, its successor with the same `data-key` gets it.
export function refill(holder, children) {
  const key = holder.contains(document.activeElement) && document.activeElement.dataset.key;
  holder.replaceChildren(...children);
  if (key) $$("[data-key]", holder).find(one => one.dataset.key === key)?.focus({ preventScroll: true });
}

export function button(key, onclick, ...children) {
  const made = element("button", { type: "button", onclick }, ...children);
  made.dataset.key = key;
  return made;
}

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
export const number = new Intl.NumberFormat("en").format;
export const counted = (count, [one, many]) => `${number(count)} ${count === 1 ? one : many}`;
export const alphabetical = new Intl.Collator("en", { numeric: true }).compare;
