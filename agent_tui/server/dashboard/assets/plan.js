// The agent's plan: beside the timeline where there is room, and else folded above it.

import { fill, h, icon } from "./dom.js";
import { prose } from "./text.js";

const ROOMY = "(min-width: 1240px)";
const MARKS = {
  done: ["done", "Done: "],
  in_progress: ["play", "In progress: "],
  pending: ["open", "To do: "],
};

export class Plan {
  node = h("details.plan", { hidden: true, open: matchMedia(ROOMY).matches });
  #summary = h("summary");
  #list = h("ol");
  #steps = null;

  constructor() {
    fill(this.node, this.#summary, this.#list);
  }

  show(steps) {
    if (steps === this.#steps) return;
    this.#steps = steps;
    this.node.hidden = !steps?.length;
    if (!steps) return;
    const done = steps.filter(({ status }) => status === "done").length;
    const current = steps.find(({ status }) => status === "in_progress");
    fill(
      this.#summary,
      h("h2", {}, "Plan"),
      h("span.fact", {}, `${done} of ${steps.length}`),
      h("span.title", {}, current && prose(current.text)),
      icon("chevron"),
    );
    fill(this.#list, steps.map(drawStep));
  }
}

function drawStep({ text, status }) {
  const [shape, words] = MARKS[status] ?? MARKS.pending;
  return h(
    "li",
    { "data-status": status },
    icon(shape),
    h("span", {}, h("span.unseen", {}, words), prose(text)),
  );
}
