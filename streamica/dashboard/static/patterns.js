import { colour, element, unpack } from "./shared.js";

const SIZE = 144; // of the drawing, which the canvas scales
const RADIUS = 60;
// From the most negative value to the most positive.
const RAMP = [[190, 226, 255], [62, 132, 240], [24, 35, 58], [232, 102, 66], [255, 226, 170]];

/** A component's scalp map, or else a named bar for each of its channels. `short` maps names to labels. */
export function patternPicture({ scalp, weights }, short, pixels = SIZE) {
  if (!scalp) return element("span", { className: "weights" }, ...weights.flatMap((weight) => bar(weight, short)));
  const canvas = element("canvas", { width: pixels, height: pixels });
  const context = canvas.getContext("2d");
  context.scale(pixels / SIZE, pixels / SIZE);
  drawScalp(context, Array.from(unpack(scalp.packed), (value) => value / scalp.steps), scalp.pixels);
  return canvas;
}

function bar([name, weight], short) {
  const length = element("i", { className: weight < 0 ? "negative" : "" });
  length.style.width = `${50 * Math.abs(weight)}%`;
  return [element("small", { title: name }, short.get(name) ?? name), element("span", { title: weight.toFixed(2) }, length)];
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
