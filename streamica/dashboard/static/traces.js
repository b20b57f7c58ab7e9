import { NO_SAMPLE, clock, colour, element, fillButtons, unpack } from "./shared.js";

const AXIS_HEIGHT = 26; // style.css keeps the labels and markers clear of it
const LABEL_REACH = 18; // a time nearer to the edge than this would be cut off
const TICKS_S = [0.001, 0.01, 0.05, 0.2, 1, 2, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400, 864000];

/** An axis in the page's colours. */
export function axis(options) {
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const grid = { stroke: colour("line"), width: 1 };
  return { size: AXIS_HEIGHT, stroke: colour("quiet"), font, grid, ticks: { show: false }, ...options };
}

/** A plot that fills `area`, and only shows. */
export class Plot {
  #area;
  #plot;
  #layout;

  constructor(area) {
    this.#area = area;
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(area);
  }

  /** `options` is called only when `layout` differs from the last. */
  show(data, layout, options) {
    if (layout !== this.#layout) {
      this.clear();
      const plain = { ...this.#size(), legend: { show: false }, cursor: { show: false } };
      this.#plot = new uPlot({ ...plain, ...options() }, [], this.#area);
      this.#layout = layout;
    }
    this.#plot.setData(data);
  }

  clear() {
    this.#plot?.destroy();
    this.#plot = this.#layout = undefined;
  }

  #size() {
    return { width: this.#area.clientWidth, height: this.#area.clientHeight };
  }
}

/** Traces stacked in rows, with their names beside them and markers across them. */
export class TraceChart {
  #labels;
  #markers;
  #plot;
  #headroom;

  /** `headroom` is left above the first row, in rows. */
  constructor(section, headroom = 1) {
    this.#headroom = headroom;
    this.#labels = section.querySelector(".chart ol");
    this.#markers = section.querySelector(".markers");
    this.#plot = new Plot(this.#markers.parentElement);
  }

  /**
   * `rows` are as for `fillButtons`, with a `name`; a `className` also names the trace's colour.
   * `layers` are {packed, colour}, drawn in order, each with a trace a row.
   */
  show(view, rows, layers) {
    fillButtons(this.#labels, rows, ({ name }) => [name]);
    const step = (view.last_s - view.first_s) / view.points;
    const data = [Array.from({ length: view.points }, (_, i) => view.first_s + i * step)];
    for (const layer of layers) {
      const values = unpack(layer.packed);
      rows.forEach((_, row) => {
        const trace = values.subarray(row * view.points, (row + 1) * view.points);
        data.push(Array.from(trace, (value) => (value === NO_SAMPLE ? null : value / view.row_steps - row)));
      });
    }
    const strokes = layers.flatMap((layer) => rows.map((row) => row.className || layer.colour));
    this.#plot.show(data, [rows.length, ...strokes].join(), () => traceOptions(rows.length, this.#headroom, strokes));
    this.#showMarkers(view.markers, (seconds) => (100 * (seconds - view.first_s)) / (data[0].at(-1) - view.first_s));
  }

  clear() {
    this.#plot.clear();
    this.#labels.replaceChildren();
    this.#markers.replaceChildren();
  }

  /** Each marker's text has the room up to the next one. */
  #showMarkers(markers, percent) {
    this.#markers.replaceChildren(...markers.map(({ seconds, duration, text }, i) => {
      const left = Math.max(percent(seconds), 0);
      const room = (i + 1 < markers.length ? percent(markers[i + 1].seconds) : 100) - left;
      const item = element("li", { title: text, className: percent(seconds) < 0 ? "earlier" : "" }, element("span", {}, text));
      item.style.left = `${left}%`;
      item.style.width = `${Math.max(percent(seconds + duration) - left, 0)}%`;
      item.firstChild.style.maxWidth = `${Math.max(room, 0)}cqw`;
      return item;
    }));
  }
}

function traceOptions(rows, headroom, strokes) {
  const values = (plot, ticks, _axis, _space, step) =>
    ticks.map((s) => (s < 0 || plot.valToPos(s, "x") < LABEL_REACH ? "" : step < 1 ? s.toFixed(3) : clock(s)));
  return {
    padding: [0, 14, 0, 0],
    pxAlign: 0, // or traces shimmer as they scroll
    scales: { x: { time: false }, y: { range: () => [0.5 - rows, 0.5 + headroom] } },
    axes: [axis({ space: 60, incrs: TICKS_S, values }), { show: false }],
    series: [{}, ...strokes.map((name) => ({ stroke: colour(name), width: 1, points: { show: false } }))],
  };
}
