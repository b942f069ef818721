// The user's runs, newest first.

import { get, runPath } from "./api.js";
import { arrange, button, fill, h, loading } from "./dom.js";
import { ago, cost, isActive, statusBadge } from "./format.js";
import { problemLine } from "./forms.js";
import { linkTo } from "./run-header.js";
import { oneLine } from "./text.js";

const PAGE = 50;

export class RunList {
  #runs = new Map(); // by id
  #rows = new Map();
  #cursor; // of the next older page: undefined until the first has come, and null after the last
  #chosen = null;
  #list = h("ul");
  #note = h("div", {}, loading("Loading runs"));
  #problem = problemLine();
  #older = button(
    "button.quiet.page",
    () => this.#problem.attempt(() => this.#loadOlder()),
    "Show older runs",
  );
  node = h("nav.runs", { "aria-label": "Runs" }, this.#list, this.#note, this.#older, this.#problem);

  constructor() {
    this.#older.hidden = true;
  }

  get waiting() {
    return [...this.#runs.values()].filter(({ status }) => status === "waiting").length;
  }

  /** The newest page, and any older run that may still change. */
  async refresh() {
    const { runs, next } = await get(`runs?limit=${PAGE}`);
    const overlaps = runs.some(({ id }) => this.#runs.has(id));
    if (this.#cursor === undefined || !overlaps) this.#cursor = next;
    const fresh = new Set(runs.map(({ id }) => id));
    const stale = [...this.#runs.values()].filter((run) => isActive(run) && !fresh.has(run.id));
    const older = await Promise.all(stale.map((run) => get(runPath(run.id)).catch(() => run)));
    this.take(...runs, ...older);
  }

  take(...runs) {
    for (const run of runs) {
      if (!(this.#runs.get(run.id)?.updated > run.updated)) this.#runs.set(run.id, run);
    }
    this.#runs = new Map([...this.#runs].sort(([, one], [, other]) => other.created - one.created));
    this.#draw();
  }

  choose(id) {
    this.#chosen = id;
    this.#draw();
  }

  async #loadOlder() {
    const { runs, next } = await get(`runs?limit=${PAGE}&before=${encodeURIComponent(this.#cursor)}`);
    this.#cursor = next;
    this.take(...runs);
  }

  #draw() {
    arrange(
      this.#list,
      [...this.#runs.values()].map((run) => this.#row(run)),
    );
    this.#older.hidden = !this.#cursor;
    if (this.#cursor === undefined && !this.#runs.size) return;
    fill(this.#note, !this.#runs.size && h("p.empty", {}, "No runs yet."));
  }

  #row(run) {
    if (!this.#rows.has(run.id)) {
      const link = h("a", { href: linkTo(run.id) });
      this.#rows.set(run.id, { node: h("li", {}, link), link });
    }
    const row = this.#rows.get(run.id);
    const [title, where, spent] = [
      oneLine(run.title),
      `${run.repository} · ${ago(run.created)}`,
      cost(run.cost_usd),
    ];
    const key = [title, where, spent, run.status].join("\n");
    if (key !== row.key) {
      const facts = h(
        "span.facts",
        {},
        statusBadge(run.status),
        h("span.title", {}, where),
        h("span.cost", {}, spent),
      );
      fill(row.link, h("span.name", {}, title), facts);
    }
    row.key = key;
    row.link.ariaCurrent = run.id === this.#chosen ? "page" : null;
    return row.node;
  }
}
