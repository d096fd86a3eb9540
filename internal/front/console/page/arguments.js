// A call's arguments, for the person who answers for it. The gate lays them out, so the page parses no JSON and rounds no number.
import { h, useState } from "./dom.js";

// A value past either of these is folded.
const [longestLines, longestSize] = [20, 2000];

const speltOrRightToLeft = /(<U\+[0-9A-F]{4,6}>)|([\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]+)/u;

// Text isolates each right-to-left word, so it reads as it should and cannot swap places with the next. It marks what the gate has spelt out.
export const Text = ({ text }) => text.split(speltOrRightToLeft).map((part, i) => {
  if (!part || i % 3 === 0) return part && h("span", {}, part);
  return i % 3 === 1 ? h("mark", {}, part) : h("bdi", {}, part);
});

// Fold draws its content only while it is open, since that may be large.
function Fold({ label, openLabel = label, content }) {
  const [open, setOpen] = useState(false);
  return h("details", { onToggle: ({ target }) => setOpen(target.open) }, h("summary", {}, open ? openLabel : label), open && content());
}

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

const height = ({ lines, members }) => lines?.length ?? members?.reduce((sum, member) => sum + height(member), 0) ?? 1;

function Content({ argument: { lines, json, members, size } }) {
  if (members) return h(Members, { members });
  if (json) return h("code", { class: "json" }, h(Text, { text: json }));
  if (size === 0) return h("i", { class: "quiet" }, "empty text");
  if (lines.length === 1) return h("code", { class: "string" }, h(Text, { text: lines[0] }));
  return h("ol", { class: "lines" }, lines.map((text) => h("li", {}, h("code", {}, h(Text, { text })))));
}

function Value({ argument }) {
  const { lines, members, size } = argument;
  if (size <= longestSize && height(argument) <= longestLines) return h(Content, { argument });
  const parts = [lines && count(lines.length, "line"), members && count(members.length, "item"), count(size, "character")].filter(Boolean).join(", ");
  return h(Fold, { label: `Folded: ${parts}. Open it to read it.`, openLabel: parts, content: () => h(Content, { argument }) });
}

const Members = ({ members }) => h("dl", { class: "members" }, members.map((argument) =>
  h("div", { class: argument.members || argument.lines?.length > 1 ? "tall" : "" },
    h("dt", {}, h("code", {}, h(Text, { text: argument.name }))),
    h("dd", {}, h(Value, { argument })))));

export function Arguments({ request: { readable, arguments: raw, ended } }) {
  if (!raw) return h("p", { class: "quiet" }, ended ? "The arguments are not kept once a request has ended." : "The arguments were too long to keep.");
  return h("section", { class: "arguments", "aria-label": "Arguments" },
    readable ? h(Members, { members: readable }) : h("p", { class: "quiet" }, "The call has no arguments."),
    readable && h(Fold, { label: "Raw JSON", content: () => h("pre", {}, h("bdo", { dir: "ltr" }, raw)) }));
}
