// Everything that a run has changed, file by file.

import { request, runPath } from "./api.js";
import { diffRows, fileHeading, parseDiff } from "./diff.js";
import { button, empty, fill, h, icon, loading } from "./dom.js";
import { counted, lineCounts } from "./format.js";
import { prose } from "./text.js";

const OPEN_FILES = 20;
const ROWS_A_FILE = 200;

export class Changes {
  #column = h("div.column", {}, loading("Loading the changes"));
  node = h("div.scroller.changes", { tabindex: 0, role: "region", "aria-label": "Changes" }, this.#column);
  #runId;
  #version = null;
  #patch = null;

  constructor(runId) {
    this.#runId = runId;
  }

  /** Fetches them anew if `version` is not what it was the last time. */
  async refresh(version) {
    if (version === this.#version) return;
    this.#version = version;
    try {
      const patch = await (await request(runPath(this.#runId, "/patch"))).text();
      if (version === this.#version && patch !== this.#patch) this.#draw(patch);
    } catch (error) {
      if (version !== this.#version) return;
      this.#patch = null;
      const retry = button("button", () => this.refresh(Symbol()), "Try again");
      fill(this.#column, empty("The changes cannot be shown", h("p", {}, prose(error.message)), retry));
    }
  }

  #draw(patch) {
    this.#patch = patch;
    const files = parseDiff(patch);
    if (!files.length) {
      fill(this.#column, empty("No changes", h("p", {}, "The run has not changed any file.")));
      return;
    }
    const total = (which) => files.reduce((sum, file) => sum + file[which], 0);
    const sum = h("p.sum", {}, `${counted(files.length, "file")} changed`, lineCounts(total("added"), total("removed")));
    fill(this.#column, sum, files.map((file, index) => drawFile(file, index < OPEN_FILES)));
  }
}

function drawFile(file, open) {
  const body = h("div.body");
  const draw = () => body.firstChild ?? fill(body, diffRows(file.rows, ROWS_A_FILE));
  if (open) draw();
  return h("div.card", {}, h("details", { open, ontoggle: draw }, h("summary", {}, fileHeading(file), icon("chevron")), body));
}
