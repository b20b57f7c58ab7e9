import { act } from "./actions.js";
import { patternPicture } from "./patterns.js";
import { $, NAME_LENGTH, colour, fill, shortened, words } from "./shared.js";
import { Plot, TraceChart, axis } from "./traces.js";

const MAP_PIXELS = 400;
export const FAULTS = { bad: "marked bad", copy: "a copy of another", missing: "sending no values" };

const dialog = $("#detail");
const spectrum = new Plot($("#spectrum div"));
const trace = new TraceChart($("#trace"), 0.1);
let subject = {};

/** `chosen` is {id} for a component, or {channel}. */
export function openDetail(chosen) {
  subject = chosen;
  describe(chosen.channel ?? `IC ${chosen.id}`, "", null);
  $("#detail output").textContent = "";
  $("#pictures").hidden = true;
  dialog.showModal();
  document.dispatchEvent(new Event("acted"));
}

/** What the dialog shows, or null while it is closed. */
export const detailSubject = () => (dialog.open ? subject : null);

function describe(title, text, action) {
  $("#detail h2").textContent = title;
  $("#detail p").textContent = text;
  Object.assign($("#act"), { hidden: !action, ...action });
}

function button({ stream, read_only }, textContent, kind, entries) {
  if (read_only) $("#detail output").textContent = read_only;
  return { textContent, disabled: Boolean(read_only), onclick: () => act($("#detail output"), stream, kind, entries) };
}

export function showChannel(overview) {
  const { channel } = subject;
  const { stream, passthrough = [] } = overview;
  if (!stream) return describe(channel, "Its stream is not open.", null);
  if (passthrough.includes(channel)) return describe(channel, "It passes through unchanged, and is not separated.", null);
  if (stream.bads.includes(channel)) {
    return describe(channel, "It is marked bad, so nothing is learnt from it.", button(overview, "Mark good", "good", [channel]));
  }
  const fault = stream.channel_faults[channel];
  const state = fault ? `It is ${FAULTS[fault] ?? fault}.` : "No fault has been found in it.";
  describe(channel, `${state} Nothing is learnt from a channel that is marked bad.`, button(overview, "Mark bad", "bad", [channel]));
}

export function showComponent(view, overview) {
  const name = `IC ${subject.id}`;
  $("#pictures").hidden = !view.points;
  if (!view.points || !overview.stream) return describe(name, overview.stream ? "It is no longer in the model." : "Its stream is not open.", null);

  // Only what is on the list can be taken off it, and a class takes other components with it.
  const causes = view.causes.filter((cause) => cause.name !== name).map((cause) => words(cause.name)).join(" and ");
  const action = view.causes.length
    ? button(overview, causes ? `Restore, and stop removing ${causes}` : "Restore", "keep", view.causes.map(({ entry }) => entry))
    : button(overview, "Remove", "remove", [subject.id]);
  const facts = [
    view.causes.length ? "Being removed" : "Kept",
    `strongest at ${view.strongest}`,
    `estimated separation ${Math.round(view.quality_db)} dB`,
  ];
  describe(`${name} · ${words(view.label) || "no artefact label"}`, facts.join(" · "), action);

  $("#pattern figcaption").textContent = view.pattern.scalp ? "Scalp map" : "Correlation with each channel";
  const short = shortened(view.pattern.weights?.map(([channel]) => channel) ?? [], NAME_LENGTH);
  fill($("#pattern div"), [view.pattern], (pattern) => patternPicture(pattern, short, MAP_PIXELS));
  const stroke = view.causes.length ? "removed" : "sources";
  trace.show(view, [{ key: name, name }], [{ packed: view.trace, colour: stroke }]);
  spectrum.show([view.frequencies, view.power_db], stroke, () => ({
    padding: [8, 22, 0, 0],
    scales: { x: { time: false } },
    axes: [axis({ space: 55, values: (_, ticks) => ticks.map((hz) => `${hz} Hz`) }), axis({ size: 34 })],
    series: [{}, { stroke: colour(stroke), width: 1.5, points: { show: false } }],
  }));
}

dialog.onclick = ({ target }) => target === dialog && dialog.close(); // the backdrop
