import { NO_SAMPLE, clock, colour, element, fill, unpack } from "./shared.js";

const AXIS_HEIGHT = 26; // style.css keeps the labels clear of it
const LABEL_REACH = 18; // a time nearer to the edge than this would be cut off
const TICKS_S = [0.001, 0.01, 0.05, 0.2, 1, 2, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400, 864000];

/** Traces stacked in rows, with their names beside them. */
export class TraceChart {
  #labels;
  #area;
  #plot;
  #layout;

  constructor(section) {
    [this.#labels, this.#area] = section.querySelector(".chart").children;
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.#area);
  }

  /** `rows` are {name, removed}. `layers` are {packed, colour}, drawn in order, each with a trace a row. */
  show(view, rows, layers) {
    fill(this.#labels, rows, ({ name, removed }) =>
      element("li", { title: name, className: removed ? "removed" : "" }, name));
    this.#labels.parentElement.classList.toggle("long-names", rows.some(({ name }) => name.length > 7));
    const strokes = layers.flatMap((layer) => rows.map((row) => (row.removed ? "removed" : layer.colour)));
    const layout = [rows.length, ...strokes].join();
    if (layout !== this.#layout) this.#create(rows.length, strokes);
    this.#layout = layout;

    const step = (view.last_s - view.first_s) / view.points;
    const data = [Array.from({ length: view.points }, (_, i) => view.first_s + i * step)];
    for (const layer of layers) {
      const values = unpack(layer.packed);
      rows.forEach((_, row) => {
        const trace = values.subarray(row * view.points, (row + 1) * view.points);
        data.push(Array.from(trace, (value) => (value === NO_SAMPLE ? null : value / view.row_steps - row)));
      });
    }
    this.#plot.setData(data);
  }

  #size() {
    return { width: this.#area.clientWidth, height: this.#area.clientHeight };
  }

  #create(rows, strokes) {
    const time = {
      size: AXIS_HEIGHT,
      space: 60,
      incrs: TICKS_S,
      stroke: colour("quiet"),
      font: `11px ${getComputedStyle(this.#area).fontFamily}`,
      grid: { stroke: colour("line"), width: 1 },
      ticks: { show: false },
      values: (plot, ticks, _axis, _space, step) =>
        ticks.map((s) => (s < 0 || plot.valToPos(s, "x") < LABEL_REACH ? "" : step < 1 ? s.toFixed(3) : clock(s))),
    };
    const options = {
      ...this.#size(),
      padding: [0, 14, 0, 0],
      pxAlign: 0, // or traces shimmer as they scroll
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: false }, y: { range: () => [0.5 - rows, 1.5] } },
      axes: [time, { show: false }],
      series: [{}, ...strokes.map((name) => ({ stroke: colour(name), width: 1, points: { show: false } }))],
    };
    this.#plot?.destroy();
    this.#plot = new uPlot(options, [], this.#area);
  }
}
