import { loadModel } from "./model.js";

const [chooser, status, canvas, list] = ["photo", "status", "view", "guesses"].map((id) =>
  document.getElementById(id),
);

/** Shows the photo, and returns its pixels. */
function show(photo) {
  const { width, height } = photo;
  Object.assign(canvas, { width, height, hidden: false });
  const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
  context.drawImage(photo, 0, 0);
  return context.getImageData(0, 0, width, height);
}

/** Some classifiers end before their softmax. */
function asProbabilities(scores) {
  const sum = (values) => values.reduce((a, b) => a + b);
  if (scores.every((s) => s >= 0) && Math.abs(sum(scores) - 1) < 1e-3) return scores;
  const top = scores.reduce((a, b) => Math.max(a, b));
  const powers = scores.map((s) => Math.exp(s - top));
  const total = sum(powers);
  return powers.map((p) => p / total);
}

function row(label, probability) {
  const item = document.getElementById("guess").content.cloneNode(true);
  item.querySelector(".label").textContent = label;
  item.querySelector(".share").textContent = `${(100 * probability).toFixed(1)}%`;
  item.querySelector(".bar").style.width = `${100 * probability}%`;
  return item;
}

async function classify(model, file) {
  list.replaceChildren();
  canvas.hidden = true;
  const photo = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can open.`);
  });
  const pixels = show(photo);
  const start = performance.now();
  const [scores] = model.run(pixels);
  const milliseconds = performance.now() - start;

  const chances = asProbabilities(scores.subarray(0, scores.length / model.about.inputs[0].shape[0]));
  const best = [...chances.keys()].sort((a, b) => chances[b] - chances[a]).slice(0, 5);
  list.append(...best.map((i) => row(model.about.labels?.[i] ?? `Class ${i}`, chances[i])));
  say(`${file.name}: ${milliseconds.toFixed(0)} ms`);
}

function say(text, failed = false) {
  status.textContent = text;
  status.classList.toggle("failed", failed);
}

try {
  const model = await loadModel();
  const take = ([file]) => file && classify(model, file).catch((error) => say(error.message, true));
  chooser.addEventListener("change", () => take(chooser.files));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    take(event.dataTransfer.files);
  });
  chooser.disabled = false;
  say("Or drop one on this page.");
} catch (error) {
  say(`The model did not load: ${error.message}`, true);
}
