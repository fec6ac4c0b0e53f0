"use strict";
// All that a user or the model wrote enters the page through textContent, never as markup.

const MAX_CLASSES = 5;
const PROMPTS = {
  text: "Text, one input per line",
  image: "Images to label, as PNG or JPEG",
  sample: "Classes to sample, one per line (any word, if the model has none)",
};
const element = (id) => document.getElementById(id);
const model = new URL(`v1/models/${encodeURIComponent(document.body.dataset.model)}`, location);
let token = "";
let signature;

async function call(suffix, body) {
  const response = await fetch(model + suffix, {
    method: body === undefined ? "GET" : "POST",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body,
  });
  const text = await response.text();
  if (response.ok) return text;
  element("unlock").hidden = response.status !== 401;
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const error = new Error(isOurs ? JSON.parse(text).error : `HTTP ${response.status}`);
  throw Object.assign(error, { status: response.status });
}

function showError(message) {
  element("error").textContent = message;
  element("error").hidden = !message;
}

function showState(text, isReady) {
  element("state").textContent = text;
  element("state").classList.toggle("ready", isReady);
}

function add(parent, tag, className, text) {
  const child = Object.assign(document.createElement(tag), { className, dir: "auto" });
  if (text !== undefined) child.textContent = text;
  return parent.appendChild(child);
}

function describe(signatures) {
  const tensors = (role, infos) =>
    Object.entries(infos).map(([key, { dtype, tensor_shape: shape }]) => {
      const sizes = shape.dim.map(({ size }) => size).join(", ");
      return `  ${role} ${key}: ${dtype.slice(3).toLowerCase()} [${sizes}]`;
    });
  return Object.entries(signatures)
    .flatMap(([name, one]) => [name, ...tensors("in ", one.inputs), ...tensors("out", one.outputs)])
    .join("\n");
}

async function connect() {
  try {
    const { model_spec: spec, metadata } = JSON.parse(await call("/metadata"));
    const signatures = metadata.signature_def.signature_def;
    signature = Object.keys(PROMPTS).find((name) => name in signatures);
    element("prompt").textContent =
      PROMPTS[signature] ?? "This export has no text signature. A request, as JSON";
    if (!signature) element("input").value ||= '{"instances": [{"b64": ""}]}';
    element("input").hidden = signature === "image";
    element("files").hidden = signature !== "image";
    element("settings").hidden = signature !== "text" || "classes" in signatures.text.outputs;
    element("signatures").textContent = describe(signatures);
    element("unlock").hidden = true;
    element("ask").hidden = element("about").hidden = false;
    element("input").focus();
    showState(`Version ${spec.version}`, true);
    showError("");
  } catch (error) {
    const isLocked = error.status === 401;
    showState(isLocked ? "Locked" : "Not ready", false);
    showError(isLocked ? token && "That token is wrong." : error.message);
    if (isLocked) element("token").focus();
    if (error.status === 503) setTimeout(connect, 1000);
  }
}

// Pairs of a text and its score: the likeliest classes, the beams, or the one output.
function answers({ outputs, scores, classes, probabilities }) {
  if (classes) {
    return classes
      .map((name, index) => [name, probabilities[index]])
      .sort((a, b) => b[1] - a[1])
      .slice(0, MAX_CLASSES)
      .map(([name, probability]) => [name, `${(100 * probability).toFixed(1)}%`]);
  }
  return [outputs].flat().map((text, index) => [text, [scores].flat()[index]?.toFixed(2)]);
}

function showResults(lines, instances, reply) {
  if (!signature) {
    add(add(element("results"), "li", ""), "pre", "", reply);
    return;
  }
  JSON.parse(reply).predictions.forEach((prediction, index) => {
    const item = add(element("results"), "li", "");
    add(item, "p", "source", lines[index]);
    const image = prediction.b64 ?? instances[index].b64;
    if (image) add(item, "img", "image").src = `data:image/png;base64,${image}`;
    for (const [text, score] of prediction.b64 ? [] : answers(prediction)) {
      const row = add(item, "div", "row");
      add(row, "p", "output", text);
      add(row, "span", "score", score).dir = "ltr";
    }
  });
}

function showCommand(body) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const header = token ? ' -H "Authorization: Bearer $T2T_SERVER_TOKEN"' : "";
  const address = quoted(`${model}:predict`);
  element("curl").textContent = `curl ${address}${header} \\\n  --data-raw ${quoted(body)}`;
  element("command").hidden = signature === "image"; // It would be megabytes of base64.
}

function asBase64(file) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onloadend = () => resolve({ b64: reader.result?.split(",")[1] ?? "" });
    reader.readAsDataURL(file);
  });
}

// The settings that were filled in, or undefined if there are none.
function parameters() {
  const given = ["beam_size", "n_best", "prefix", "glossary"].filter((id) => element(id).value.trim());
  const read = { beam_size: Number, n_best: Number, prefix: String, glossary: terms };
  const entries = given.map((id) => [id, read[id](element(id).value)]);
  return entries.length && !element("settings").hidden ? Object.fromEntries(entries) : undefined;
}

function terms(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const entries = lines.map((line) => {
    const sides = line.trim().split(line.trim().includes("\t") ? "\t" : "=");
    if (sides.length !== 2) throw new Error(`The glossary's line "${line}" needs one tab or one =.`);
    return sides.map((side) => side.trim());
  });
  return Object.fromEntries(entries);
}

async function run() {
  const given = element("input").value;
  const files = [...element("files").files];
  const typed = given.split("\n").filter((line) => line.trim());
  const lines = files.length ? files.map(({ name }) => name) : typed;
  const instances = files.length ? await Promise.all(files.map(asBase64)) : lines;
  if (!lines.length || element("run").disabled) return;
  const start = performance.now();
  element("run").disabled = true;
  element("results").replaceChildren();
  showError("");
  try {
    const request = { signature_name: signature, instances, parameters: parameters() };
    const body = signature ? JSON.stringify(request) : given;
    showCommand(body);
    showResults(lines, instances, await call(":predict", body));
    element("timing").textContent = `Answered in ${Math.round(performance.now() - start)} ms`;
    const { model_spec: spec } = JSON.parse(await call("/metadata"));
    showState(`Version ${spec.version}`, true);
  } catch (error) {
    showError(error.message);
  } finally {
    element("run").disabled = false;
  }
}

element("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  token = element("token").value.trim();
  connect();
});
element("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  run();
});
element("input").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
connect();
