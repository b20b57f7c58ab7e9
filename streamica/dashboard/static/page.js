import { componentCard } from "./patterns.js";
import { clock, duration, element, fill, rounded } from "./shared.js";
import { TraceChart } from "./traces.js";

const OVERVIEW_EVERY_MS = 1000;
const TRACES_EVERY_MS = 100;
const ANSWER_WITHIN_MS = 10000;
const STATES = {
  good: ["Good", "good"],
  warming_up: ["Warming up", "warning"],
  undetermined: ["Undetermined", "warning"],
  stale: ["Stale", "fault"],
};

const $ = (selector) => document.querySelector(selector);
const charts = Object.fromEntries(["input", "sources", "cleaned"].map((id) => [id, new TraceChart($(`#${id}`))]));
const choice = { stream: decodeURIComponent(location.hash.slice(1)), channel_page: 0, source_page: 0 };
let paused = false;

function showNotice(text, tone) {
  Object.assign($("#notice"), { textContent: text, className: tone });
}

function showFigure(id, value, detail = "", tone = "") {
  const [large, small] = $(id).querySelectorAll("dd");
  $(id).className = tone;
  large.textContent = value;
  small.textContent = small.title = detail;
}

function showOverview({ faults, warnings = [], streams, stages, stream, model, events }) {
  document.body.classList.toggle("offline", !stream);
  if (faults.length || warnings.length) {
    showNotice([...faults, ...warnings].join(" · "), faults.length ? "fault" : "warning");
  } else {
    showNotice(stream ? "" : "Waiting for a stream. Start a producer, or the daemon with --input.", "");
  }
  fill($("#stages"), Object.entries(stages ?? {}), ([name, { alive, restarts }]) =>
    element("li", { className: alive ? "good" : "fault" }, restarts ? `${name} (restarted ${restarts}×)` : name));
  $("#stream").hidden = !stream;
  if (!stream) return;

  fill($("#stream"), streams, (name) => new Option(name, name));
  if (!streams.includes(choice.stream)) choice.stream = stream.name;
  if ($("#stream").value !== choice.stream) $("#stream").value = choice.stream;
  document.title = `${stream.name} · streamica`;
  $("#shape").textContent = `${stream.channels} channels at ${rounded(stream.sample_rate, 6)} Hz`;
  showFigures(stream, model);
  showComponents(model);
  fill($("#events ol"), events, ({ sample, kind, message }) =>
    element("li", {}, element("span", { className: "quiet" }, clock(sample / stream.sample_rate)),
      element("span", {}, element("b", {}, kind.replaceAll("_", " ")), message)));
}

function showFigures(stream, model) {
  const count = (number) => number.toLocaleString("en");
  const [state, tone] = STATES[stream.model_state] ?? ["None yet", "warning"];
  const learnt = model && `version ${count(model.version)}, ${duration(model.window_samples / stream.sample_rate)} window`;
  showFigure("#model", state, learnt ?? "collecting samples", tone);
  if (model) showFigure("#quality", `${model.determined} of ${model.count}`, `estimated above ${model.determined_db} dB`);
  else showFigure("#quality", "–");

  const removed = model?.components.filter((component) => component.removed) ?? [];
  const names = removed.map(({ id, label }) => (label ? `IC ${id} (${label})` : `IC ${id}`)).join(", ");
  if (removed.length) showFigure("#removing", `${stream.removed.length} of ${model.count}`, names, "removed");
  else showFigure("#removing", "Nothing", stream.remove.length ? `looking for ${stream.remove.join(", ")}` : "cleaned equals input");

  const pace = stream.refit_interval_s ? `a refit every ${duration(stream.refit_interval_s)}` : "";
  showFigure("#refit", stream.solve_s === null ? "–" : duration(stream.solve_s), pace, stream.overloaded ? "warning" : "");
  showFigure("#lag", duration(stream.lag_s), `learning is ${duration(stream.learning_lag_s)} behind`);
  const drops = stream.missing_samples + stream.dropped_samples;
  const causes = `${count(stream.missing_samples)} at source, ${count(stream.dropped_samples)} not learnt`;
  showFigure("#drops", count(drops), drops ? causes : `of ${count(stream.samples)} samples`, drops ? "warning" : "");
}

function showComponents(model) {
  const components = model?.components ?? [];
  const what = model?.map_pixels ? "scalp patterns" : "channel patterns";
  const part = model && components.length < model.count ? `${components.length} of ` : "";
  $("#components h2 small").textContent = model ? `${part}${model.count} ${what}, with estimated separation` : "";
  fill($("#components ul"), components, (component) => componentCard(component, model));
}

function showTraces(view) {
  if (!view.points) return;
  const channels = view.channels.map((name) => ({ name }));
  const sources = view.ids.map((id) => ({ name: `IC ${id}`, removed: view.removed.includes(id) }));
  // The input lies under the cleaned traces, and shows wherever something was taken out.
  const taken = view.input === view.cleaned ? [] : [{ packed: view.input, colour: "removed" }];
  charts.input.show(view, channels, [{ packed: view.input, colour: "input" }]);
  charts.sources.show(view, sources, [{ packed: view.sources, colour: "sources" }]);
  charts.cleaned.show(view, channels, [...taken, { packed: view.cleaned, colour: "cleaned" }]);

  const height = view.row_height;
  $("#input small").textContent = height ? `${rounded(height.value, 2)} ${height.unit} between rows` : "each row to its own scale";
  $("#sources small").textContent = sources.length ? "" : "appear with the first model";
  $("#cleaned small").textContent = taken.length ? "orange is the input, where they differ" : "";
  for (const button of document.querySelectorAll("[data-pages]")) {
    const pages = view[`${button.dataset.pages}_pages`];
    button.hidden = pages < 2;
    button.textContent = `${(choice[`${button.dataset.pages}_page`] % pages) + 1} of ${pages} ›`;
  }
}

async function refresh(path, show) {
  let view;
  try {
    const answer = await fetch(`${path}?${new URLSearchParams(choice)}`, { signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
    if (!answer.ok) throw new Error(await answer.text());
    view = await answer.json();
  } catch (error) {
    showOverview({ faults: [`No answer from the daemon: ${error.message}`] });
    return false;
  }
  show(view);
  return true;
}

/** One request at a time, so that a slow link or machine lowers the frame rate and nothing queues. */
async function keepFresh(path, show, everyMs, wanted) {
  for (;;) {
    const answered = document.hidden || !wanted() || (await refresh(path, show));
    await new Promise((resolve) => setTimeout(resolve, answered ? everyMs : OVERVIEW_EVERY_MS));
  }
}

$("#stream").onchange = ({ target }) => {
  Object.assign(choice, { stream: target.value, channel_page: 0, source_page: 0 });
  location.hash = encodeURIComponent(target.value);
  if (paused) $("#pause").click();
  refresh("api/overview", showOverview);
};
$("#pause").onclick = ({ target }) => {
  paused = !paused;
  Object.assign(target, { textContent: paused ? "Resume" : "Pause", ariaPressed: String(paused) });
};
for (const button of document.querySelectorAll("[data-pages]")) {
  button.hidden = true;
  button.onclick = () => {
    choice[`${button.dataset.pages}_page`] += 1;
    if (paused) $("#pause").click();
  };
}
keepFresh("api/overview", showOverview, OVERVIEW_EVERY_MS, () => true);
keepFresh("api/traces", (view) => paused || showTraces(view), TRACES_EVERY_MS, () => !paused);
