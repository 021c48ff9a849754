// Keeps the explorer in step with the address, and makes the page's figures lead to it.

import { changed, current, go, onChange, stateOf } from "./address.js";
import { drawCards, showCards } from "./cards.js";
import { showControls } from "./controls.js";
import { loadData } from "./data.js";
import { $, $$ } from "./dom.js";
import { sentence, showListing } from "./listing.js";
import { picturesOf, query } from "./query.js";
import { makeViewer } from "./viewer.js";

const FIRST_CARDS = 8, FIRST_ROWS = 10;

// A figure counts all units, so its link replaces the filters. Only a slice combines with them.
function follow(link) {
  const asked = stateOf(link.getAttribute("href")), before = current();
  const isSlice = asked.has("slice") && [...asked.keys()].length === 1;
  const kept = isSlice ? [...before.keys()].filter(key => !["slice", "only", "find"].includes(key)) : ["view"];
  if (!asked.has("slice") && !asked.has("only")) kept.push("slice");
  go(changed(Object.fromEntries(kept.map(key => [key, before.get(key)])), asked));
}

function reveal() {
  const isStacked = matchMedia("(max-width: 859px)").matches;
  $(isStacked ? ".found" : "#explorer").scrollIntoView();
  $("#matching").focus({ preventScroll: true });
}

export async function startExplorer() {
  const section = $("#explorer");
  if (!section) return;
  const data = await loadData(), viewer = makeViewer(data);
  let found, entries, shownFor, limits, pending = 0;

  async function whileBusy(work) {
    section.setAttribute("aria-busy", true);
    pending += 1;
    await work;
    pending -= 1;
    if (!pending) section.removeAttribute("aria-busy");
  }
  function list() {
    showListing(data, found, limits.rows, viewer.open);
    return showCards(data, found, entries, limits.cards, viewer.open);
  }
  function show(state) {
    const asked = changed({ open: null, picture: null, item: null }, new URLSearchParams(state));
    // Opening a picture leaves the list as it is, with the focus and all that was unfolded.
    if (shownFor !== asked.toString()) {
      shownFor = asked.toString();
      const filters = changed({ view: null }, asked).toString();
      found = query(data, state);
      entries = picturesOf(data, found);
      // Pictures of many panels take a row each.
      const cards = entries[0]?.picture.views[0].panels.length > 2 ? FIRST_CARDS / 2 : FIRST_CARDS;
      if (filters !== limits?.filters) limits = { filters, cards, rows: FIRST_ROWS };
      showControls(data, found, show);
      $("#matching").textContent = sentence(data, found);
      whileBusy(list());
    }
    found.state = state;
    whileBusy(viewer.show(found, entries));
  }

  for (const [kind, buttons] of [["cards", "#cards button"], ["rows", "#listing tbody button"]]) {
    $(`#more-${kind}`).addEventListener("click", () => {
      const first = limits[kind];
      limits[kind] += Math.min(2 * first, 100);
      whileBusy(list());
      $$(buttons)[first].focus();
    });
  }
  document.addEventListener("click", event => {
    const link = event.target.closest("a[href^='#']");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow(link);
    reveal();
  });
  new ResizeObserver(drawCards).observe($("#cards"));
  onChange(show);
  show(current());
  if (location.hash && !current().has("open")) reveal();
}
