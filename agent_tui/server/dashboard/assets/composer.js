// The field under the timeline. It steers an active run, and resumes one that has ended.

import { post, runPath } from "./api.js";
import { arrange, h, icon } from "./dom.js";
import { isActive } from "./format.js";
import { draftArea, form, problemLine } from "./forms.js";
import { oneLine } from "./text.js";

export class Composer {
  #run;
  #area;
  #problem = problemLine();
  #waiting = []; // sent, and not yet in the log
  #list = h("ul.waiting", { "aria-label": "Messages that wait for the next step" });

  constructor(run) {
    this.#run = run;
    const attributes = { rows: 1, "aria-label": "Message" };
    this.#area = draftArea(run.id, attributes, (event) => !event.shiftKey);
    const send = h(
      "button.button.strong.square",
      { "aria-label": "Send", title: "Send (Enter)" },
      icon("up"),
    );
    const box = h("div.box", {}, this.#area, send);
    this.node = form("composer", () => this.#send(), this.#list, box, this.#problem);
    this.show(run);
  }

  show(run) {
    this.#run = run;
    this.#area.placeholder = isActive(run) ? "Steer the agent…" : "Go on with a new prompt…";
  }

  /** A message has reached the log. If it matches none, as after redaction, it counts as the oldest. */
  delivered(text) {
    const match =
      this.#waiting.find((it) => it.text === text) ?? (text.includes("[REDACTED") && this.#waiting[0]);
    this.#setWaiting(this.#waiting.filter((it) => it !== match));
  }

  #setWaiting(waiting) {
    this.#waiting = waiting;
    arrange(
      this.#list,
      waiting.map(({ node }) => node),
    );
  }

  #send() {
    const typed = this.#area.value;
    const text = typed.trim();
    if (!text) return;
    this.#problem.attempt(async () => {
      const node = h(
        "li",
        {},
        icon("clock"),
        h("span.title", {}, oneLine(text)),
        h("span.fact", {}, "waiting"),
      );
      this.#setWaiting([...this.#waiting, { text, node }]);
      try {
        await this.#deliver(text);
      } catch (error) {
        this.delivered(text);
        throw error;
      }
      this.#area.sent(typed);
      this.node.dispatchEvent(new Event("sent"));
    });
  }

  /** The run may end, or be resumed by another client, during the request. */
  async #deliver(text) {
    const steer = () => post(runPath(this.#run.id, "/steer"), { text });
    const resume = () => post(runPath(this.#run.id, "/resume"), { prompt: text });
    const [first, second] = isActive(this.#run) ? [steer, resume] : [resume, steer];
    await first().catch((error) => (error.status === 409 ? second() : Promise.reject(error)));
  }
}
