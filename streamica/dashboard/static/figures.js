import { FAULTS } from "./detail.js";
import { $, duration, words } from "./shared.js";

const MOST_NAMED = 4;
const STATES = {
  good: ["Good", "good"],
  warming_up: ["Warming up", "warning"],
  undetermined: ["Undetermined", "warning"],
  stale: ["Stale", "fault"],
};

const count = (number) => number.toLocaleString("en");
const listed = (names) => names.slice(0, MOST_NAMED).join(", ") + (names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "");

function showFigure(id, value, detail = "", tone = "") {
  const [large, small] = $(id).querySelectorAll("dd");
  $(id).className = tone;
  large.textContent = value;
  small.textContent = detail;
}

export function clearFigures(state = "–") {
  for (const { id } of $("#figures").children) showFigure(`#${id}`, id === "model" ? state : "–");
}

export function showFigures({ stream, model, silent, passthrough }) {
  const [state, tone] = STATES[stream.model_state] ?? ["None yet", "warning"];
  const learnt = model && `version ${count(model.version)}, ${duration(model.window_samples / stream.sample_rate)} window`;
  if (silent) showFigure("#model", "No signal", `for ${duration(Math.round(stream.idle_s))}`, "warning");
  else showFigure("#model", stream.frozen ? `${state}, frozen` : state, learnt || "collecting samples", tone);
  if (model) showFigure("#quality", `${model.determined} of ${model.count}`, `estimated above ${model.determined_db} dB`);
  else showFigure("#quality", "–");
  showRemoval(stream, model);

  const signals = stream.channels - passthrough.length;
  const faults = Object.entries(stream.channel_faults).map(([name, fault]) => `${name} is ${FAULTS[fault] ?? fault}`);
  const others = passthrough.length ? `; ${passthrough.length} more passed through` : "";
  showFigure("#channels", `${signals - faults.length} of ${signals}`, listed(faults) || `no fault found${others}`, faults.length ? "warning" : "");

  const solving = stream.solve_s === null ? "" : `; a solve takes ${duration(stream.solve_s)}`;
  showFigure("#lag", duration(stream.lag_s), `learning lags ${duration(stream.learning_lag_s)}${solving}`, stream.overloaded ? "warning" : "");
  const drops = stream.missing_samples + stream.dropped_samples;
  const causes = `${count(stream.missing_samples)} at source, ${count(stream.dropped_samples)} not learnt`;
  showFigure("#drops", count(drops), drops ? causes : `of ${count(stream.samples)} samples`, drops ? "warning" : "");
}

/** Hum and a noisy electrode can be taken out with no component of their own. */
function showRemoval(stream, model) {
  const removed = model?.components.filter((component) => component.removed) ?? [];
  const names = removed.map(({ id, label }) => (label ? `IC ${id} (${words(label)})` : `IC ${id}`));
  const others = (model?.altering ?? []).filter((kind) => removed.every(({ label }) => label !== kind)).map(words);
  const sought = stream.switches.filter(({ on }) => on).map(({ name }) => words(name));
  if (removed.length) showFigure("#removing", `${stream.removed.length} of ${model.count}`, listed([...others, ...names]), "removed");
  else if (others.length) showFigure("#removing", "Artefacts", listed(others), "removed");
  else showFigure("#removing", "Nothing", sought.length ? `looking for ${sought.join(", ")}` : "cleaned equals input");
}
