import { showActions } from "./actions.js";
import { Refusal, read, reason } from "./daemon.js";
import { FAULTS, detailSubject, openDetail, showChannel, showComponent } from "./detail.js";
import { clearFigures, showFigures } from "./figures.js";
import { patternPicture } from "./patterns.js";
import { $, NAME_LENGTH, clock, element, fill, fillButtons, rounded, shortened, words } from "./shared.js";
import { TraceChart } from "./traces.js";

const OVERVIEW_EVERY_MS = 500;
const TRACES_EVERY_MS = 100;
const COMPONENT_EVERY_MS = 250;
const STREAM_NAME_LENGTH = 24;

const charts = Object.fromEntries(["input", "sources", "cleaned"].map((id) => [id, new TraceChart($(`#${id}`))]));
// The address names the stream. A new object for each stream tells which answers are outdated.
let choice;
let overview = {};
let short = new Map(); // the channels' labels
let paused = false;

function linkedStream() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1); // a bare %, as a person types it
  }
}

/** Show the stream that the address names, and nothing that is left of another. */
function followLink() {
  choice = { stream: linkedStream(), channel_page: 0, source_page: 0 };
  overview = {};
  document.body.className = "offline";
  $("#detail").close();
  $("#shape").textContent = $("#actions output").textContent = "";
  for (const part of document.querySelectorAll("#traces h2 small")) part.textContent = "";
  for (const pager of document.querySelectorAll("[data-pages]")) pager.hidden = true;
  Object.values(charts).forEach((chart) => chart.clear());
  clearFigures();
  showActions(overview);
  showComponents(null);
  showEvents([]);
  setPaused(false);
  refreshOverview();
}

function setPaused(value) {
  paused = value;
  Object.assign($("#pause"), { textContent: paused ? "Resume" : "Pause", ariaPressed: String(paused) });
}

function showNotices(notices) {
  fill($("#notice"), notices, ({ text, tone }) => element("li", { className: tone }, text));
}

/** A stream that has ended leaves its last picture, in grey. */
function showOverview(view) {
  const { name, notices, streams, stages, stream, silent, model, events, channels } = (overview = view);
  if (name && !choice.stream) history.replaceState(null, "", `#${encodeURIComponent((choice.stream = name))}`);
  document.body.className = !stream ? "offline" : silent ? "silent" : "";
  document.title = [choice.stream, "streamica"].filter(Boolean).join(" · ");
  showNotices(notices);
  fill($("#stages"), stages ?? [], ({ text, tone }) => element("li", { className: tone }, text));
  if (streams) showStreams(streams);
  showActions(view);
  if (detailSubject()?.channel !== undefined) showChannel(view);
  if (!stream) return clearFigures(view.absence);

  short = shortened(channels, NAME_LENGTH);
  $("#shape").textContent = `${stream.channels} channels at ${rounded(stream.sample_rate, 6)} Hz`;
  showFigures(view);
  showComponents(model);
  showEvents(events, stream.sample_rate);
}

function showEvents(events, rate) {
  fill($("#events ol"), events, ({ sample, kind, message }) =>
    element("li", {}, element("span", { className: "quiet" }, clock(sample / rate)),
      element("span", {}, element("b", {}, words(kind)), message)));
}

function showStreams(streams) {
  const labels = shortened(streams.map(({ name }) => name), STREAM_NAME_LENGTH);
  fill($("#stream"), streams, ({ name, remark }) =>
    element("option", { value: name, title: name }, labels.get(name) + (remark && ` (${remark})`)));
  $("#stream").hidden = !streams.length;
  if ($("#stream").value !== choice.stream) $("#stream").value = choice.stream;
}

function showComponents(model) {
  const components = model?.components ?? [];
  const mapped = components[0]?.pattern.scalp;
  const part = model && components.length < model.count ? `${components.length} of ` : "";
  const what = mapped ? "scalp patterns" : "channel patterns";
  $("#components h2 small").textContent = model ? `${part}${model.count} ${what}, with estimated separation. Click one to look closer.` : "";
  $("#components ul").className = mapped ? "" : "named";
  const cards = components.map((component) => ({
    ...component,
    key: component.id,
    className: component.removed ? "removed" : "",
    title: `Strongest at ${component.strongest}${component.removed ? "; being removed" : ""}`,
    press: () => openDetail({ id: component.id }),
  }));
  fillButtons($("#components ul"), cards, ({ id, label, pattern, quality_db }) => [
    patternPicture(pattern, short),
    element("b", {}, [`IC ${id}`, words(label)].filter(Boolean).join(" · ")),
    element("small", {}, `${Math.round(quality_db)} dB`),
  ]);
}

function showTraces(view) {
  if (!view.points || paused) return;
  const channels = view.channels.map((channel) => {
    const fault = view.faults[channel];
    return {
      key: channel,
      name: (fault ? "⚠ " : "") + (short.get(channel) ?? channel),
      title: fault ? `${channel} is ${FAULTS[fault] ?? fault}` : channel,
      className: fault ? "warning" : "",
      press: () => openDetail({ channel }),
    };
  });
  const sources = view.ids.map((id) => ({
    key: id,
    name: `IC ${id}`,
    className: view.removed.includes(id) ? "removed" : "",
    press: () => openDetail({ id }),
  }));
  // The input lies under the cleaned traces, and shows wherever something was taken out.
  const taken = view.input === view.cleaned ? [] : [{ packed: view.input, colour: "removed" }];
  charts.input.show(view, channels, [{ packed: view.input, colour: "input" }]);
  charts.sources.show(view, sources, [{ packed: view.sources, colour: "sources" }]);
  charts.cleaned.show(view, channels, [...taken, { packed: view.cleaned, colour: "cleaned" }]);

  const height = view.row_height;
  $("#input h2 small").textContent = height ? `${rounded(height.value, 2)} ${height.unit} between EEG rows` : "each row to its own scale";
  $("#sources h2 small").textContent = sources.length ? "" : "appear with the first model";
  $("#cleaned h2 small").textContent = taken.length ? "orange is the input" : "";
  for (const pager of document.querySelectorAll("[data-pages]")) showPager(pager, view[`${pager.dataset.pages}_pages`]);
}

function showPager(pager, pages) {
  const key = `${pager.dataset.pages}_page`;
  const turn = (label, text, step) => element("button", {
    ariaLabel: `${label} ${pager.dataset.pages}s`,
    onclick: () => {
      choice[key] = (choice[key] + step) % pages;
      setPaused(false);
    },
  }, text);
  pager.hidden = pages < 2;
  fill(pager, [pages], () => element("span", {}, turn("Previous", "‹", pages - 1), element("span"), turn("Next", "›", 1)));
  pager.querySelector("span span").textContent = `${(choice[key] % pages) + 1} of ${pages}`;
}

function showSilence(error) {
  if (overview.finished && !(error instanceof Refusal)) return; // a replay's daemon exits at its end
  const { replay } = overview;
  const notice = replay && !(error instanceof Refusal)
    ? { text: "The daemon has gone: its replay has ended, or it was stopped.", tone: "warning" }
    : { text: reason(error), tone: "fault" };
  showOverview({ notices: [notice], replay });
}

/** Whether it was answered. Nothing is shown if the stream was changed meanwhile. */
async function refresh(view, query, show, fail = () => {}) {
  const asked = choice;
  let answer;
  try {
    answer = await read(view, { ...choice, ...query });
  } catch (error) {
    if (asked === choice) fail(error);
    return false;
  }
  if (asked === choice) show(answer);
  return true;
}

function refreshOverview() {
  return refresh("overview", {}, showOverview, showSilence);
}

function refreshComponent() {
  const subject = detailSubject();
  return refresh("component", subject, (view) => subject === detailSubject() && showComponent(view, overview));
}

/** One request at a time, so that a slow link or machine lowers the frame rate and nothing queues. */
async function keepFresh(renew, everyMs, wanted) {
  for (;;) {
    const answered = document.hidden || !wanted() || (await renew());
    await new Promise((resolve) => setTimeout(resolve, answered ? everyMs : 2 * OVERVIEW_EVERY_MS));
  }
}

$("#stream").onchange = ({ target }) => (location.hash = encodeURIComponent(target.value));
$("#pause").onclick = () => setPaused(!paused);
addEventListener("hashchange", followLink);
document.addEventListener("acted", refreshOverview);
followLink();
keepFresh(refreshOverview, OVERVIEW_EVERY_MS, () => true);
keepFresh(() => refresh("traces", {}, showTraces), TRACES_EVERY_MS, () => overview.stream && !paused);
keepFresh(refreshComponent, COMPONENT_EVERY_MS, () => detailSubject()?.id !== undefined);
