// The Markdown that models write. HTML stays text, images are not fetched, and a link shows its address.

import { arrange, h } from "./dom.js";
import { exact, prose } from "./text.js";

const FENCE = /^\s{0,8}(`{3,}|~{3,})[^`]*$/;
const HEADING = /^#{1,6} +/;
const ITEM = /^( {0,12})([-*+]|\d{1,9}[.)]) +/;
const TABLE_RULE = /^[ :|]*-[ :|-]*$/;
// These patterns are bounded, so that no text can make matching slow.
const CODE = /`[^`\n]{1,500}`/;
const BOLD = /\*\*[^*\n]{1,500}\*\*/;
const ITALIC = /(?<![\w*])\*[^*\s][^*\n]{0,300}\*(?![\w*])/;
const LINK = /\[[^[\]\n]{1,200}\]\([^()\s]{1,500}\)/;
const INLINE = new RegExp(`(${[CODE, BOLD, ITALIC, LINK].map(({ source }) => source).join("|")})`);

/** An element with `update(text)`. While a reply streams, only its last block is drawn anew. */
export function markdown(text = "") {
  const element = h("div.markdown");
  let drawn = [];
  element.update = (source) => {
    drawn = blocks(source).map(({ draw, lines }, index) => {
      const key = lines.join("\n");
      return drawn[index]?.key === key ? drawn[index] : { key, node: draw(lines) };
    });
    arrange(
      element,
      drawn.map(({ node }) => node),
    );
  };
  element.update(text);
  return element;
}

function blocks(text) {
  const lines = text.split(/\r?\n/);
  const found = [];
  let at = 0;
  while (at < lines.length) {
    const [draw, goesOn] = opening(lines[at], lines[at + 1] ?? "");
    let end = at + 1;
    while (end < lines.length && goesOn(lines[end])) end += 1;
    if (lines[at].trim()) found.push({ draw, lines: lines.slice(at, end) });
    at = draw === code ? end + 1 : end;
  }
  return found;
}

/** How to draw the block that starts with this line, and whether a further line belongs to it. */
function opening(line, next) {
  const fence = FENCE.exec(line)?.[1];
  if (fence) return [code, (it) => !(it.trim().startsWith(fence) && /^[`~]+$/.test(it.trim()))];
  if (!line.trim() || /^([-*_])\1{2,}$/.test(line)) return [() => h("hr"), () => false];
  if (HEADING.test(line)) return [() => h("h3", {}, inline(line.replace(HEADING, ""))), () => false];
  if (line.startsWith(">")) return [quote, (it) => it.startsWith(">")];
  if (ITEM.test(line)) return [list, (it) => ITEM.test(it) || (/^ +\S/.test(it) && !FENCE.test(it))];
  if (line.includes("|") && next.includes("|") && next.length < 500 && TABLE_RULE.test(next)) {
    return [table, (it) => it.includes("|")];
  }
  return [paragraph, (it) => it.trim() && ![FENCE, HEADING, ITEM, /^>/].some((start) => start.test(it))];
}

function code(lines) {
  return h("pre.code", {}, exact(lines.slice(1).join("\n")));
}

function paragraph(lines) {
  return h("p", {}, inline(lines.join("\n")));
}

function quote(lines) {
  return h("blockquote", {}, paragraph(lines.map((line) => line.replace(/^> ?/, ""))));
}

function list(lines) {
  const levels = [];
  for (const line of lines) {
    const [marker, indent, sign] = ITEM.exec(line) ?? [];
    if (!marker) {
      levels.at(-1).node.lastChild.append(h("span", {}, " ", inline(line.trim())));
      continue;
    }
    while (levels.length > 1 && indent.length < levels.at(-1).depth) levels.pop();
    if (!levels.length || indent.length > levels.at(-1).depth) {
      const node = /\d/.test(sign) ? h("ol", { start: parseInt(sign) }) : h("ul");
      levels.at(-1)?.node.lastChild.append(node);
      levels.push({ node, depth: indent.length });
    }
    levels.at(-1).node.append(h("li", {}, inline(line.slice(marker.length))));
  }
  return levels[0].node;
}

function table([head, , ...rows]) {
  const cells = (line) =>
    line
      .trim()
      .replace(/^\||\|$/g, "")
      .split("|");
  const row = (line, tag) =>
    h(
      "tr",
      {},
      cells(line).map((cell) => h(tag, {}, inline(cell.trim()))),
    );
  const body = h(
    "tbody",
    {},
    rows.map((line) => row(line, "td")),
  );
  return h("div.table", {}, h("table", {}, h("thead", {}, row(head, "th")), body));
}

function inline(text) {
  return text.split(INLINE).map((part, index) => {
    if (index % 2 === 0) return prose(part);
    if (part.startsWith("`")) return h("code", {}, exact(part.slice(1, -1)));
    if (part.startsWith("**")) return h("strong", {}, inline(part.slice(2, -2)));
    if (part.startsWith("*")) return h("em", {}, prose(part.slice(1, -1)));
    const middle = part.indexOf("](");
    return [prose(part.slice(1, middle)), h("span.muted", {}, " (", exact(part.slice(middle + 2, -1)), ")")];
  });
}
