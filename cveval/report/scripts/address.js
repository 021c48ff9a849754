// The explorer's state is the part of the address after "#", so Back, reload and links all work.
//
// Its keys are the names of filters, and: list (a table of items), rows ("units"), slice, only (one
// unit), find (part of a name), from (the threshold), sort, view, and open, picture and item.

const listeners = [];

export const stateOf = hash => new URLSearchParams(hash.slice(1));
export const current = () => stateOf(location.hash);
export const onChange = listener => listeners.push(listener);

// A value of null removes its key.
export function changed(changes, state = current()) {
  for (const [key, value] of Object.entries({ all: null, ...changes })) {
    if (value === null) state.delete(key);
    else state.set(key, value);
  }
  return state;
}

// Steps in a row that have the same `run`, such as those of a slider, are one step of Back.
export function go(state, { run = null, replaces = false } = {}) {
  const address = `#${state.toString() || "all"}`;
  if (replaces || address === location.hash || (run && history.state?.run === run)) {
    history.replaceState(history.state, "", address);
  } else history.pushState({ run }, "", address);
  announce();
}

function announce() {
  for (const listener of listeners) listener(current());
}

addEventListener("popstate", announce);
