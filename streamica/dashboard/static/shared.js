export const NO_SAMPLE = -32768;
export const NAME_LENGTH = 20;

export const $ = (selector) => document.querySelector(selector);
export const words = (name) => name.replaceAll("_", " ");

/** An element. Strings among `children` become text, never markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const shown = new WeakMap();

/** Rebuild a list only when its items change, so that scrolling, selections and open menus last. */
export function fill(list, items, build) {
  const key = JSON.stringify(items);
  if (shown.get(list) !== key) list.replaceChildren(...items.map(build));
  shown.set(list, key);
}

/**
 * A list of buttons, one for each {key, press, title, className, pressed} with the children that `content` gives.
 * A key keeps its button, so that an update cannot swallow a click or take the focus.
 */
export function fillButtons(list, items, content) {
  const present = new Map(Array.from(list.children, (row) => [row.dataset.key, row]));
  const rows = items.map((item) => {
    const row = present.get(String(item.key)) ?? element("li", {}, element("button"));
    row.dataset.key = item.key;
    row.className = item.className ?? "";
    Object.assign(row.firstChild, { title: item.title ?? "", onclick: item.press, ariaPressed: item.pressed ?? null });
    fill(row.firstChild, [item], () => element("span", {}, ...content(item)));
    return row;
  });
  if (rows.length !== present.size || rows.some((row, i) => row !== list.children[i])) list.replaceChildren(...rows);
}

/**
 * A map from each name to a label of about `most` characters at most. A long name keeps its first word, and those in which it
 * differs from the others that begin so: "Building…east…2…".
 */
export function shortened(names, most) {
  const split = names.map((name) => name.match(/\p{Lu}*\p{Ll}+|\p{Lu}+|\d+|[^]/gu) ?? [""]);
  const shared = new Map(); // by first word, those that all such names have in the same place
  for (const parts of split) shared.set(parts[0], (shared.get(parts[0]) ?? parts).map((part, i) => (part === parts[i] ? part : null)));
  const cut = (text) => (text.length <= most ? text : `${text.slice(0, (most - 1) >> 1)}…${text.slice(-(most >> 1))}`);
  const taken = new Set();
  return new Map(names.map((name, number) => {
    const common = shared.get(split[number][0]);
    const own = split[number].map((part, i) => (i && part === common[i] ? "…" : part)).join("").replace(/…+/g, "…");
    let label = name.length <= most ? name : cut(common.includes(null) ? own : name);
    if (taken.has(label)) label = `${label} #${number + 1}`;
    taken.add(label);
    return [name, label];
  }));
}

export function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Int16Array(bytes.buffer);
}

export function rounded(value, digits = 3) {
  return Number(value.toPrecision(digits)).toLocaleString("en", { maximumSignificantDigits: digits });
}

export function duration(seconds) {
  if (seconds < 1) return `${rounded(seconds * 1000, 2)} ms`;
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${rounded(seconds / size)} ${unit}`;
}

/** Seconds as m:ss or h:mm:ss. */
export function clock(seconds) {
  const [h, m, s] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return h ? `${h}:${two(m)}:${two(s)}` : `${m}:${two(s)}`;
}
