import { colour, element, unpack } from "./shared.js";

const SIZE = 144; // canvas pixels: twice the size on the page
const RADIUS = 60;
// From the most negative value to the most positive.
const RAMP = [[190, 226, 255], [62, 132, 240], [24, 35, 58], [232, 102, 66], [255, 226, 170]];

/** A card for each component: a scalp map, or a bar for each channel where positions are unknown. */
export function componentCard(component, model) {
  const canvas = element("canvas", { width: SIZE, height: SIZE });
  const values = Array.from(unpack(component.pattern), (value) => value / model.steps);
  (model.map_pixels ? drawScalp : drawBars)(canvas.getContext("2d"), values, model.map_pixels);
  return element(
    "li",
    {
      className: component.removed ? "removed" : "",
      title: `Strongest at ${component.strongest}${component.removed ? "; being removed" : ""}`,
    },
    canvas,
    element("b", {}, [`IC ${component.id}`, component.label].filter(Boolean).join(" · ")),
    element("small", {}, `${Math.round(component.quality_db)} dB`),
  );
}

function shade(value) {
  const place = ((value + 1) / 2) * (RAMP.length - 1);
  const stop = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[stop].map((from, i) => from + (place - stop) * (RAMP[stop + 1][i] - from));
}

function drawScalp(context, values, pixels) {
  const map = element("canvas", { width: pixels, height: pixels });
  const rgba = Uint8ClampedArray.from(values.flatMap((value) => [...shade(value), 255]));
  map.getContext("2d").putImageData(new ImageData(rgba, pixels), 0, 0);

  const head = new Path2D();
  head.arc(0, 0, RADIUS, 0, 2 * Math.PI);
  const noseAndEars = new Path2D("M-9 -59L0 -70L9 -59M-59 -11a6 11 0 0 0 0 22M59 -11a6 11 0 0 1 0 22");
  context.translate(SIZE / 2, SIZE / 2 + 4);
  context.save();
  context.clip(head);
  context.imageSmoothingQuality = "high";
  context.drawImage(map, -RADIUS, -RADIUS, 2 * RADIUS, 2 * RADIUS);
  context.restore();
  Object.assign(context, { strokeStyle: colour("quiet"), lineWidth: 2, lineJoin: "round" });
  context.stroke(head);
  context.stroke(noseAndEars);
}

function drawBars(context, values) {
  const width = (2 * RADIUS) / values.length;
  context.translate(SIZE / 2 - RADIUS, SIZE / 2);
  context.fillStyle = colour("quiet");
  context.fillRect(0, -0.5, 2 * RADIUS, 1);
  values.forEach((value, channel) => {
    context.fillStyle = `rgb(${shade(0.55 * Math.sign(value)).join(" ")})`;
    context.fillRect((channel + 0.1) * width, 0, 0.8 * width, -value * RADIUS);
  });
}
