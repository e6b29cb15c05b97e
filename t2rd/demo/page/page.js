// Shows each state that `Session` sends, and sends back what the visitor does.
"use strict";

const PANELS = { image: "Camera", wrist_image: "Wrist camera", outline: "The object's outline" };
const byId = (id) => document.getElementById(id);
const socket = new WebSocket(`ws://${location.host}/socket`);
const send = (request) => socket.send(JSON.stringify(request));

// Elements are kept from one state to the next, or a click could fall between two of them.
function fill(parent, names, make) {
  if (parent.dataset.names !== JSON.stringify(names)) {
    parent.dataset.names = JSON.stringify(names);
    parent.replaceChildren(...names.map(make));
  }
  return names.map((name, index) => [name, parent.children[index]]);
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function write(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function showCaption({ tone, headline, detail, outcome = "", advice = "" }) {
  byId("caption").dataset.tone = tone;
  for (const [id, text] of Object.entries({ headline, detail, outcome, advice })) write(id, text);
}

function showCell({ view, reach, points, can }) {
  byId("view").src = view;
  byId("cell").classList.toggle("pointable", can.point);
  byId("reach").setAttribute("points", reach.join(" "));
  for (const name of ["object", "goal"]) {
    const [x, y] = points[name] ?? [0, 0];
    byId(name).hidden = !points[name];
    Object.assign(byId(name).style, { left: `${50 + 50 * x}%`, top: `${50 + 50 * y}%` });
  }
}

function showPanels(panels) {
  const make = (name) =>
    element("figure", {}, element("img", { alt: "" }), element("figcaption", {}, PANELS[name] ?? name));
  for (const [name, figure] of fill(byId("panels"), Object.keys(panels), make)) {
    figure.firstChild.src = panels[name];
  }
}

function showControls(state) {
  for (const id of ["run", "stop", "calibrate", "camera"]) byId(id).disabled = !state.can[id];
  write("run", state.is_pointed ? "Just lift it" : "Run");
  const make = (name) => element("button", { onclick: () => send({ do: "scenery", name }) }, name);
  for (const [name, button] of fill(byId("sceneries"), Object.keys(state.sceneries), make)) {
    button.setAttribute("aria-pressed", state.sceneries[name]);
  }
  fill(byId("policy"), state.policies, (name) => new Option(name, name));
  // A control is set only when the server's value changes, so as not to fight the visitor's hand.
  for (const [id, value] of [["policy", state.policy], ["camera", state.bearing_deg]]) {
    if (byId(id).dataset.told !== String(value) && !byId(id).matches("input:active")) {
      byId(id).value = byId(id).dataset.told = value;
    }
  }
  write("bearing", `${state.bearing_deg}°`);
}

socket.onmessage = async ({ data }) => {
  const state = JSON.parse(data);
  showCaption(state.caption);
  showCell(state);
  showPanels(state.panels);
  showControls(state);
  await Promise.allSettled([byId("view").decode()]);
  socket.send("");
};

socket.onclose = () => {
  showCaption({ tone: "ready", headline: "The demo has ended", detail: "You can close this page." });
  byId("cell").classList.remove("pointable");
  for (const control of document.querySelectorAll("button, input, select")) control.disabled = true;
};

byId("view").onclick = ({ offsetX, offsetY, target }) => {
  const shares = [offsetX / target.clientWidth, offsetY / target.clientHeight];
  send({ do: "point", place: shares.map((share) => Math.max(-1, Math.min(1, 2 * share - 1))) });
};
byId("camera").oninput = ({ target }) => send({ do: "camera", bearing_deg: target.valueAsNumber });
byId("policy").onchange = ({ target }) => send({ do: "policy", name: target.value });
for (const button of document.querySelectorAll("[data-do]")) {
  button.onclick = () => send({ do: button.dataset.do });
}
