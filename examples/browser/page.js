import { loadModel } from "./model.js";

const [chooser, status, canvas, list] = ["photo", "status", "view", "guesses"].map((id) =>
  document.getElementById(id),
);

/** Where the whole photo lies, relative to the part that the model's steps keep. */
function framing(photo, steps) {
  let [x, y, width, height] = [0, 0, photo.width, photo.height];
  let kept = [height, width];
  for (const { name, arguments: { size } } of steps) {
    if (name === "Resize") {
      const resized = size.length ? size : kept.map((n) => Math.floor((n * size) / Math.min(...kept)));
      const [down, across] = [resized[0] / kept[0], resized[1] / kept[1]];
      [x, y, width, height, kept] = [x * across, y * down, width * across, height * down, resized];
    } else if (name === "CenterCrop") {
      const cropped = size.length ? size : [size, size];
      y -= Math.floor((kept[0] - cropped[0]) / 2);
      x -= Math.floor((kept[1] - cropped[1]) / 2);
      kept = cropped;
    }
  }
  return { box: [x, y, width, height], kept };
}

/** Draws what the model is to see, and returns it as bytes of [height, width, channels]. */
function pixelsOf(photo, { inputs, preprocessing }) {
  const [, height, width, channels] = inputs[0].shape;
  const { box, kept } = framing(photo, preprocessing);
  Object.assign(canvas, { width, height, hidden: false });
  const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
  context.imageSmoothingQuality = "high";
  context.filter = preprocessing.some((step) => step.name === "Grayscale") ? "grayscale(1)" : "none";
  context.scale(width / kept[1], height / kept[0]);
  context.drawImage(photo, ...box);
  return context.getImageData(0, 0, width, height).data.filter((_, i) => i % 4 < channels);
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
  const photo = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can open.`);
  });
  const pixels = pixelsOf(photo, model.about);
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
