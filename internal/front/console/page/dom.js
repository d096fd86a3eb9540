// The pages' building blocks. All text enters the page through h, as text nodes: nothing is ever parsed as markup.
import { useEffect, useLayoutEffect, useRef, useState } from "./preact/hooks.mjs";
import { createElement } from "./preact/preact.mjs";

export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./preact/hooks.mjs";
export { render } from "./preact/preact.mjs";

// visible spells out the characters that would hide or reorder text, or that show as nothing.
export const visible = (text) =>
  String(text).replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]/gu, (c) => `<U+${c.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}>`);

function shown(child) {
  if (Array.isArray(child)) return child.map(shown);
  return typeof child === "string" ? visible(child) : child;
}

// h makes an element or a component, as Preact's h does, and passes its text and labels through visible.
export function h(type, props, ...children) {
  const labels = ["title", "aria-label"].filter((name) => props?.[name]).map((name) => [name, shown(props[name])]);
  return createElement(type, { ...props, ...Object.fromEntries(labels) }, ...shown(children));
}

// useEvent calls handle for each of the window's events of this name, while the component is on the page.
export function useEvent(name, handle) {
  const latest = useRef();
  latest.current = handle;
  useLayoutEffect(() => {
    const listener = (event) => latest.current(event);
    addEventListener(name, listener);
    return () => removeEventListener(name, listener);
  }, [name]);
}

// Name shows an id or a path with its characters in their stored order, which right-to-left letters would otherwise change.
export const Name = ({ children }) => h("code", {}, h("bdo", { dir: "ltr" }, children));

export const Badge = ({ tone, children }) => h("span", { class: `badge ${tone}` }, children);

export const Verdict = ({ allowed }) => h(Badge, { tone: allowed ? "good" : "bad" }, allowed ? "allowed" : "denied");

export const Empty = ({ children }) => h("p", { class: "empty" }, children);

export const Problem = ({ error }) => error && h("p", { class: "problem", role: "alert" }, error.message);

export function Time({ stamp }) {
  const date = new Date(stamp);
  const today = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString(undefined, { dateStyle: today ? undefined : "medium", timeStyle: "medium", hourCycle: "h23" });
  return h("time", { dateTime: stamp, title: stamp }, text);
}

// Facts lists the [name, value] pairs that have a value.
export const Facts = ({ pairs }) =>
  h("dl", {}, pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));

// Command shows lines to paste.
export function Command({ text }) {
  const [copied, setCopied] = useState();
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(text));
  return h("div", { class: "command" },
    h("pre", {}, h("bdo", { dir: "ltr" }, text)),
    navigator.clipboard && h("button", { onClick: copy }, copied === text ? "Copied" : "Copy"));
}

// Choice offers the options, which map each value to its text.
export const Choice = ({ label, options, value = "", onChange }) =>
  h("select", { "aria-label": label, value, onChange: ({ target }) => onChange(target.value) },
    Object.entries(options).map(([option, text]) => h("option", { value: option }, text)));

// Search is a text box that reports its value once the typing pauses.
export function Search({ label, value = "", onChange }) {
  const [typed, setTyped] = useState(value);
  const report = useRef();
  report.current = onChange;
  // A value that the box itself reported comes back a moment later, and must not undo what has been typed since.
  const reported = useRef(value);
  useEffect(() => {
    if (value !== reported.current) setTyped((reported.current = value));
  }, [value]);
  useEffect(() => {
    const timer = setTimeout(() => typed.trim() !== value && report.current((reported.current = typed.trim())), 200);
    return () => clearTimeout(timer);
  }, [typed, value]);
  return h("input", {
    type: "search", placeholder: label, "aria-label": label, spellcheck: false, autocapitalize: "off",
    value: typed, onInput: ({ target }) => setTyped(target.value),
  });
}

// Pager steps through pages. A button with no page in its direction does nothing, but keeps the focus.
export function Pager({ name, label, back, on }) {
  const step = (side, text, turn) =>
    h("button", { id: `${name}-${side}`, "aria-label": `${side} ${name}`, "aria-disabled": !turn, onClick: () => turn && turn() }, text);
  return h("span", { class: "pager" }, step("previous", "‹", back), label, step("next", "›", on));
}
