"use strict";

const ROW = 22; // Pixels a token, as in page.css.
const MATRIX_WIDTH = 560;
const LINES_WIDTH = 200;
const FAINTEST_LINE = 0.01;
const HINT = "Point at a token, or reach it with Tab and the arrow keys.";

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, index) => index);
const data = JSON.parse(byId("data").textContent);

function unpack({ shape: [layers, heads, queries, keys], base64 }) {
  const bytes = atob(base64);
  const weight = (layer, head, query, key) => {
    const at = 2 * (((layer * heads + head) * queries + query) * keys + key);
    return (bytes.charCodeAt(at) + 256 * bytes.charCodeAt(at + 1)) / 65535;
  };
  return { layers, heads, weight };
}

function makeViews() {
  const [encoder, cross, decoder] = ["encoder", "cross", "decoder"].map(
    (kind) => data.weights[kind] && unpack(data.weights[kind]),
  );
  const side = (title, texts, isOutput) => ({ title, tokens: texts.map((text) => ({ text, isOutput })) });
  const inputs = side("Input", data.inputs, false);
  const outputs = side("Output being written", data.outputs, true);
  // While the decoder writes a token, it sees only those before it.
  const earlier = side("Output so far", ["<start>", ...data.outputs.slice(0, -1)], true);
  const views = [
    encoder && { name: "Input – Input", queries: inputs, keys: inputs, ...encoder },
    cross && { name: "Input – Output", queries: outputs, keys: inputs, ...cross, isFirst: true },
    decoder && { name: "Output – Output", queries: outputs, keys: earlier, ...decoder },
  ].filter(Boolean);
  if (views.length < 3) return views;

  const count = data.inputs.length;
  const joined = (second) => ({ title: "Input, then output", tokens: [...inputs.tokens, ...second.tokens] });
  const weight = (layer, head, query, key) => {
    if (query < count) return key < count ? encoder.weight(layer, head, query, key) : 0;
    const [part, column] = key < count ? [cross, key] : [decoder, key - count];
    return part.weight(layer, head, query - count, column) / 2; // Two rows that each sum to 1.
  };
  const least = (size) => Math.min(...views.map((view) => view[size]));
  const sizes = { layers: least("layers"), heads: least("heads") };
  return [...views, { name: "All", queries: joined(outputs), keys: joined(earlier), ...sizes, weight }];
}

const views = makeViews();
// `focus` is {queries, keys}: a row, a column or, with both, a cell.
const state = { view: null, layer: 0, heads: [], focus: {} };

const colour = (head, alpha = 1) => `oklch(0.6 0.17 ${255 + (360 * head) / state.view.heads} / ${alpha})`;
const weightOf = (head, query, key) => state.view.weight(state.layer, head, query, key);
const meanOf = (query, key) =>
  state.heads.reduce((sum, head) => sum + weightOf(head, query, key), 0) / (state.heads.length || 1);
const isFocused = (query, key) => (state.focus.queries ?? query) === query && (state.focus.keys ?? key) === key;
const hasFocus = () => Object.keys(state.focus).length > 0;
const cellWidth = () => Math.max(3, Math.min(ROW, Math.floor(MATRIX_WIDTH / state.view.keys.tokens.length)));

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // Strings become text, never markup.
  return made;
}

function fillButtons(id, labels, onClick) {
  const group = byId(id);
  group.querySelectorAll("button").forEach((button) => button.remove());
  return labels.map((label, index) => {
    const button = group.appendChild(element("button", label));
    button.addEventListener("click", () => {
      onClick(index);
      draw();
    });
    return button;
  });
}

function fillTokens(side) {
  const { tokens } = state.view[side];
  const rows = tokens.map(({ text, isOutput }, index) => {
    const row = element("div", element("bdi", text));
    row.className = "token";
    row.classList.toggle("output", isOutput && !tokens[0].isOutput);
    row.classList.toggle("first-output", isOutput && index > 0 && !tokens[index - 1].isOutput);
    row.setAttribute("role", "option");
    row.tabIndex = index ? -1 : 0;
    for (const type of ["mouseenter", "focus"]) row.addEventListener(type, () => setFocus({ [side]: index }));
    row.addEventListener("keydown", (event) => moveFocus(event, side, index));
    return row;
  });
  byId(side).replaceChildren(...rows);
}

function moveFocus(event, side, index) {
  if (event.key === "Escape") return event.target.blur();
  const move = {
    ArrowUp: [side, index - 1],
    ArrowDown: [side, index + 1],
    Home: [side, 0],
    End: [side, Infinity],
    ArrowLeft: ["queries", index],
    ArrowRight: ["keys", index],
  }[event.key];
  if (!move) return;
  event.preventDefault();
  const rows = [...byId(move[0]).children];
  const next = rows[Math.max(0, Math.min(move[1], rows.length - 1))];
  rows.forEach((row) => (row.tabIndex = row === next ? 0 : -1));
  next.focus();
}

function setFocus(focus) {
  state.focus = focus;
  draw();
}

// When the pointer leaves, a token that was clicked or reached by keys stays chosen.
function restoreFocus() {
  const row = document.activeElement.closest(".token");
  setFocus(row ? { [row.parentNode.id]: [...row.parentNode.children].indexOf(row) } : {});
}

function showView(view) {
  const heads = state.view?.heads === view.heads ? state.heads : range(view.heads);
  const layer = Math.min(state.view ? state.layer : view.layers >> 1, view.layers - 1);
  Object.assign(state, { view, layer, heads, focus: {} });
  const numbers = (count) => range(count).map((index) => index + 1);
  fillButtons("layers", numbers(view.layers), (index) => (state.layer = index));
  const toggle = (head) => {
    state.heads = range(view.heads).filter((other) => state.heads.includes(other) !== (other === head));
  };
  fillButtons("heads", numbers(view.heads), toggle).forEach((button, head) => {
    button.style.setProperty("--colour", colour(head));
    button.addEventListener("dblclick", () => {
      state.heads = [head];
      draw();
    });
  });
  byId("query-title").textContent = view.queries.title;
  byId("key-title").textContent = `attends to: ${view.keys.title.toLowerCase()}`;
  ["queries", "keys"].forEach(fillTokens);
  const labels = cellWidth() < 9 ? [] : view.keys.tokens;
  byId("columns").replaceChildren(...labels.map(({ text }) => element("div", element("bdi", text))));
  byId("columns").style.setProperty("--cell", `${cellWidth()}px`);
}

function clearedCanvas(id, width, height) {
  const canvas = byId(id);
  const scale = Math.min(devicePixelRatio, 16384 / height); // Browsers limit a canvas's size.
  Object.assign(canvas, { width: width * scale, height: height * scale });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  return context;
}

function drawLines(queries, keys) {
  const context = clearedCanvas("lines", LINES_WIDTH, ROW * Math.max(queries.length, keys.length));
  const band = Math.min(2, 10 / state.heads.length); // The heads' lines run side by side.
  context.lineWidth = Math.max(band, 1);
  for (const [place, head] of state.heads.entries()) {
    const offset = band * (place - (state.heads.length - 1) / 2);
    context.strokeStyle = colour(head);
    for (const query of queries) {
      for (const key of keys) {
        const weight = isFocused(query, key) ? weightOf(head, query, key) : 0;
        if (weight < FAINTEST_LINE) continue;
        const [from, to] = [query, key].map((index) => ROW * (index + 0.5) + offset);
        context.globalAlpha = weight;
        context.beginPath();
        context.moveTo(2, from);
        context.bezierCurveTo(LINES_WIDTH * 0.3, from, LINES_WIDTH * 0.7, to, LINES_WIDTH - 2, to);
        context.stroke();
      }
    }
  }
}

function drawCells(queries, keys) {
  const width = cellWidth();
  const context = clearedCanvas("cells", width * keys.length, ROW * queries.length);
  context.fillStyle = context.strokeStyle = getComputedStyle(document.body).getPropertyValue("--accent");
  for (const query of queries) {
    for (const key of keys) {
      context.globalAlpha = meanOf(query, key);
      if (context.globalAlpha > 1 / 512) context.fillRect(key * width, query * ROW, width, ROW);
    }
  }
  if (!hasFocus()) return;
  const extent = (index, size, count) => (index === undefined ? [0, size * count] : [index * size, size]);
  const [left, across] = extent(state.focus.keys, width, keys.length);
  const [top, down] = extent(state.focus.queries, ROW, queries.length);
  context.globalAlpha = 1;
  context.strokeRect(left + 0.5, top + 0.5, across - 1, down - 1);
}

// Behind each token across from the chosen one lies a stripe for each head.
function paintTokens(side) {
  const { focus, heads } = state;
  const opposite = side in focus ? undefined : focus[side === "keys" ? "queries" : "keys"];
  [...byId(side).children].forEach((row, index) => {
    const pair = side === "keys" ? [opposite, index] : [index, opposite];
    const stripe = (head, place) => {
      const edges = [place, place + 1].map((edge) => `${(100 * edge) / heads.length}%`);
      return `${colour(head, 0.75 * weightOf(head, ...pair))} ${edges.join(" ")}`;
    };
    const isPainted = opposite !== undefined && heads.length;
    row.style.backgroundImage = isPainted ? `linear-gradient(90deg, ${heads.map(stripe)})` : "";
    row.setAttribute("aria-selected", focus[side] === index);
  });
}

function describe(queries, keys) {
  if (!hasFocus()) return [HINT];
  const name = (side, index) => element("bdi", state.view[side].tokens[index].text);
  const isColumn = !("queries" in state.focus);
  const [own, other] = isColumn ? ["keys", "queries"] : ["queries", "keys"];
  const chosen = state.focus[own];
  const strongest = (isColumn ? queries : keys.filter((key) => isFocused(chosen, key)))
    .map((index) => [index, isColumn ? meanOf(index, chosen) : meanOf(chosen, index)])
    .sort((first, second) => second[1] - first[1])
    .filter(([, weight], rank) => rank === 0 || (rank < 5 && weight >= 0.005));
  const parts = strongest.flatMap(([index, weight]) => ["   ", name(other, index), ` ${Math.round(100 * weight)}%`]);
  return [name(own, chosen), isColumn ? " is attended to by" : " attends to", ...parts];
}

function draw() {
  const press = (id, isOn) =>
    byId(id).querySelectorAll("button").forEach((button, index) => button.setAttribute("aria-pressed", isOn(index)));
  press("views", (index) => views[index] === state.view);
  press("layers", (index) => index === state.layer);
  press("heads", (index) => state.heads.includes(index));
  const [queries, keys] = [state.view.queries, state.view.keys].map((side) => range(side.tokens.length));
  drawLines(queries, keys);
  drawCells(queries, keys);
  ["queries", "keys"].forEach(paintTokens);
  byId("readout").replaceChildren(...describe(queries, keys));
}

byId("cells").addEventListener("mousemove", ({ offsetX, offsetY }) => {
  const place = (offset, size, side) => Math.max(0, Math.min(Math.floor(offset / size), state.view[side].tokens.length - 1));
  const focus = { queries: place(offsetY, ROW, "queries"), keys: place(offsetX, cellWidth(), "keys") };
  if (focus.queries !== state.focus.queries || focus.keys !== state.focus.keys) setFocus(focus);
});
for (const id of ["queries", "keys", "cells"]) {
  byId(id).addEventListener("mouseleave", restoreFocus);
  byId(id).addEventListener("focusout", () => setFocus({}));
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

byId("text").textContent = data.text;
byId("output").textContent = data.output;
fillButtons("views", views.map((view) => view.name), (index) => showView(views[index]));
showView(views.find((view) => view.isFirst) ?? views[0]);
draw();
