// Builds elements. A string is always a text node: nothing here parses markup.

const CIRCLE = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5Z";
const ICONS = {
  alert: "M8 2 1.5 13.5h13L8 2Zm0 4.5v3m0 2v.01",
  ask: `${CIRCLE}M8 5v3.5M8 11v.01`,
  back: "m10 3-5 5 5 5",
  branch: "M5 2.5v8m0 0a1.75 1.75 0 1 0 .01 0M11.5 6a1.75 1.75 0 1 0-.01 0m.01 0c0 3-6.5 1.5-6.5 4",
  check: "m3.5 8.5 3 3 6-7",
  chevron: "m6 4 4 4-4 4",
  clock: `${CIRCLE}M8 4.75V8l2 1.5`,
  cross: "m4.5 4.5 7 7m0-7-7 7",
  done: `${CIRCLE}M5.5 8.25l1.75 1.75 3.25-3.75`,
  down: "M8 3v10m-4-4 4 4 4-4",
  download: "M8 2.5v8m-3-3 3 3 3-3M3 13.5h10",
  failed: `${CIRCLE}M6 6l4 4m0-4-4 4`,
  leave: "M6 2.5H3v11h3m4.5-8.5 3 3-3 3m3-3h-7",
  open: CIRCLE,
  play: "M5 3.25v9.5L12.5 8 5 3.25Z",
  plus: "M8 3v10M3 8h10",
  spinner: "M8 1.75A6.25 6.25 0 1 1 1.75 8",
  stop: "M4 4h8v8H4Z",
  stopped: `${CIRCLE}M5.5 8h5`,
  theme: "M13.75 9.5A6 6 0 1 1 6.5 2.25a5 5 0 0 0 7.25 7.25Z",
  up: "M8 13V3M4 7l4-4 4 4",
};

/** `h("a.button.quiet", { href }, "Text")`. Attributes and children that are false or null are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child) fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

/** Sets the children to `nodes`. Those already in place are not moved, so they keep focus and selection. */
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) {
    if (!wanted.has(child)) child.remove();
  }
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon", `icon-${name}`);
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

export function button(look, onclick, ...children) {
  return h(`button.${look}`, { type: "button", onclick }, children);
}

export function iconButton(name, label, onclick) {
  return h(
    "button.button.quiet.square",
    { type: "button", title: label, "aria-label": label, onclick },
    icon(name),
  );
}

export function field(label, control, hint) {
  return h("label.field", {}, h("span.field-name", {}, label), control, hint && h("span.hint", {}, hint));
}

export function select(options, chosen, attributes = {}) {
  const choices = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", attributes, choices);
}

export function empty(title, ...rest) {
  return h("div.empty", {}, h("h2", {}, title), rest);
}

/** An empty state that fills a view, and so provides its heading. */
export function emptyView(title, ...rest) {
  return h("div.empty", {}, h("h1", {}, title), rest);
}

export function loading(what) {
  return h("p.empty.loading", { role: "status" }, icon("spinner"), what);
}

/** Has screen readers read the text out. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}
