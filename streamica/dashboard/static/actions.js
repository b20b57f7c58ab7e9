import { command, reason } from "./daemon.js";
import { $, element, fillButtons, words } from "./shared.js";

/** Send a command, and tell in `output` if it fails. The page shows its effect once the daemon reports it. */
export async function act(output, stream, kind, entries, then = () => "") {
  Object.assign(output, { textContent: "", className: "" });
  try {
    output.textContent = await then(await command(stream.name, kind, entries));
  } catch (error) {
    Object.assign(output, { textContent: reason(error), className: "fault" });
  }
  document.dispatchEvent(new Event("acted"));
}

/** The bar of switches. They are off unless there is a `stream` and no reason for `read_only`. */
export function showActions({ stream, read_only }) {
  const output = $("#actions output");
  $("#actions").disabled = !stream || Boolean(read_only);
  if (read_only) output.textContent = read_only;
  if (!stream) return;

  const switches = stream.switches.map(({ entry, name, on }) => ({
    key: entry,
    name: words(name),
    pressed: String(on),
    title: `${on ? "Stop removing" : "Remove"} ${words(name)}`,
    press: () => act(output, stream, on ? "keep" : "remove", [entry]),
  }));
  fillButtons($("#actions ul"), switches, ({ name }) => [name]);
  Object.assign($("#freeze"), {
    textContent: stream.frozen ? "Unfreeze model" : "Freeze model",
    title: stream.frozen ? "Go on learning" : "Keep applying this model, and stop learning",
    disabled: !stream.model_version,
    onclick: () => act(output, stream, stream.frozen ? "unfreeze" : "freeze"),
  });
  Object.assign($("#save"), {
    disabled: !stream.model_version,
    onclick: () => act(output, stream, "save", [], (answer) => download(answer, `${stream.name}.model`)),
  });
}

async function download(answer, name) {
  const href = URL.createObjectURL(await answer.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  return "The model is in your downloads.";
}
