// Shows untrusted text safely: invisible and text-reordering characters are made visible.

import { h } from "./dom.js";

const UNSEEN = String.raw`[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]`;
// Emoji and several scripts need the joiners and selectors, so prose keeps those.
const IN_PROSE = new RegExp(String.raw`((?![\t\n\u200c\u200d\ufe0e\ufe0f])${UNSEEN})`, "gu");
// In what is approved, a blank that only looks like a space matters too.
const IN_CODE = new RegExp(String.raw`((?![\t\n ])(?:${UNSEEN}|[\p{Zs}\u2800]))`, "gu");
const COLOUR = /\x1b\[[0-9;:?]*[mK]/g;

function spell(character) {
  return `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
}

function marked(text, hidden) {
  const mark = (character) => h("mark.hidden-character", { title: "A hidden character" }, spell(character));
  return text.split(hidden).map((part, index) => (index % 2 ? mark(part) : part));
}

/** Nodes for a command, a path or a diff: every character can be seen. */
export function exact(text) {
  return marked(text, IN_CODE);
}

/** Nodes for prose and output, where colour codes and CRLF are noise rather than a threat. */
export function prose(text) {
  return marked(text.replace(COLOUR, "").replaceAll("\r\n", "\n"), IN_PROSE);
}

/** A string for where there can be no nodes, such as a title. */
export function oneLine(text, width = 200) {
  const line = text.trim().replace(/\s+/g, " ");
  const short = line.length > width ? `${line.slice(0, width - 1).toWellFormed()}…` : line;
  return short.replace(IN_PROSE, (character) => `‹${spell(character)}›`);
}
