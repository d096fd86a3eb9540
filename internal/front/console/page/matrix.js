// Callers by tools, a page of each at a time. The address holds the filters, the pages and the chosen cell.
import { lines, useQuery } from "./api.js";
import { Empty, h, Name, Pager, Problem, Search, useLayoutEffect, useRef, useState } from "./dom.js";
import { revise } from "./route.js";
import { Why } from "./why.js";

const pageSizes = { callers: 25, tools: 20 };

export function Matrix({ me, params }) {
  const question = questionOf(params);
  const { matrix, loading, error } = useMatrix(question);
  const change = (more, how) => revise("matrix", more, how);
  const filter = (more) => change({ ...more, callers_from: "" }, { replace: true });
  const search = (name, label, more) => h(Search, { label, value: params[name] ?? "", onChange: (text) => filter({ [name]: text, ...more }) });
  // Who is allowed depends on the tools of the page, so other tools start the callers anew.
  const move = (name, offset) => change({ ...(question.allowed && { callers_from: "" }), [`${name}_from`]: offset });
  const pages = (name) => h(Pages, { name, matrix, onMove: (offset) => move(name, offset) });
  const chosen = params.caller && params.tool ? { caller: params.caller, tool: params.tool } : undefined;
  const page = useRef();
  const close = () => {
    page.current.querySelector('.cell[tabindex="0"]')?.focus();
    change({ caller: "", tool: "" });
  };
  const onKeyDown = ({ key, target }) => key === "Escape" && chosen && !target.closest("input, dialog") && close();
  return h("div", { class: "split matrix-page", ref: page, onKeyDown },
    h("section", {},
      h("div", { class: "bar" }, h("h1", {}, "Matrix"),
        search("callers", "Search callers"), search("tools", "Search tools", { tools_from: "" }), search("for", "Acting for"), search("intent", "With intent")),
      h("div", { class: "bar" }, matrix && [pages("callers"), pages("tools")],
        h("label", { class: "only-allowed" },
          h("input", { type: "checkbox", checked: question.allowed, onChange: ({ target }) => filter({ allowed: target.checked ? "1" : "" }) }),
          "Only who is allowed", matrix && matrix.tools.length < matrix.total_tools && " a tool on this page")),
      matrix ? h(Grid, { matrix, loading, error, chosen, onChoose: change }) : h(Problem, { error }),
      h("p", { class: "quiet matrix-legend" }, Object.values(kinds).map(({ tone, mark, meaning }) => h("span", {}, h("span", { class: tone }, mark), ` ${meaning}`)))),
    h(Chosen, { me, chosen, question, onClose: close }));
}

function questionOf(params) {
  const range = (name) => {
    const offset = Number(params[`${name}_from`]);
    return { search: params[name] ?? "", offset: Number.isSafeInteger(offset) && offset > 0 ? offset : 0, limit: pageSizes[name] };
  };
  return { callers: range("callers"), tools: range("tools"), allowed: params.allowed === "1", for: params.for, intent: params.intent };
}

// useMatrix follows the answer to a question. While nothing has changed, the gate says only that, and decides nothing.
// The last answer stays while the next question loads, so that its controls keep the focus.
function useMatrix(question) {
  const last = useRef(), asked = JSON.stringify(question);
  const { data, error } = useQuery(async (signal) => {
    const known = last.current;
    const unless = known?.asked === asked && !known.rows.some((row) => row.timed) ? known.version : undefined;
    const [head, ...rows] = await lines("POST", "/admin/matrix", { ...question, unless }, signal);
    if (head.unchanged) return known;
    if (rows.length < head.callers.length) throw new Error("The matrix is incomplete: see the server's log.");
    return { ...head, rows, question, asked };
  }, [asked], { every: 2000 });
  last.current = data ?? last.current;
  return { matrix: last.current, loading: !data && !error, error };
}

// Pages steps from the page that is shown, so a second click before the next one arrives asks for that same page.
function Pages({ name, matrix, onMove }) {
  const { offset, limit } = matrix.question[name], total = matrix[`total_${name}`], end = offset + matrix[name].length;
  const all = name === "callers" && matrix.more_callers ? `more than ${end}` : total;
  const lastOffset = Math.max(0, Math.ceil(total / limit) - 1) * limit;
  return h(Pager, {
    name,
    label: `${end > offset ? `${offset + 1}–${end}` : 0} of ${all} ${name}`,
    back: offset > 0 && (() => onMove(Math.min(Math.max(0, offset - limit), lastOffset))),
    on: end < total && (() => onMove(end)),
  });
}

const kinds = {
  allowed: { tone: "good", mark: "✓", meaning: "allowed" },
  stopped: { tone: "bad", mark: "✕", meaning: "granted, but stopped" },
  mayAsk: { tone: "warn", mark: "?", meaning: "may ask" },
  none: { tone: "none", mark: "·", meaning: "no grant" },
};

function kindOf(cell) {
  if (!cell) return kinds.none;
  if (cell.allowed) return kinds.allowed;
  return cell.reason === "may ask" ? kinds.mayAsk : kinds.stopped;
}

const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1], Home: [0, -Infinity], End: [0, Infinity], PageUp: [-Infinity, 0], PageDown: [Infinity, 0] };
const within = (index, list) => Math.max(0, Math.min(index, list.length - 1));

// Grid is one stop for the Tab key: the cell that last had the focus or, if that has gone, the one in its place.
function Grid({ matrix, loading, error, chosen, onChoose }) {
  const { callers, tools, rows } = matrix;
  const [visited, setVisited] = useState();
  const wanted = visited ?? chosen;
  const place = (list, name, otherwise = 0) => (list.includes(name) ? list.indexOf(name) : within(otherwise, list));
  const stop = { r: place(callers, wanted?.caller, wanted?.r), c: place(tools, wanted?.tool, wanted?.c) };

  const box = useRef(), hadFocus = box.current?.contains(document.activeElement);
  const cellAt = (r, c) => box.current.querySelector(`#cell-${r}-${c}`);
  useLayoutEffect(() => {
    if (hadFocus && !box.current.querySelector(":focus")) (cellAt(stop.r, stop.c) ?? box.current).focus();
  });
  useLayoutEffect(() => {
    box.current.scrollTo(0, 0);
    box.current.querySelector('[aria-pressed="true"]')?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [matrix.asked]);

  const cell = (row, r, tool, c) => {
    const { caller } = row, found = row.cells.find((each) => each.tool === tool), { tone, mark } = kindOf(found);
    const label = `${caller}, ${tool}: ${found?.allowed ? "allowed" : "denied"}; ${found?.reason ?? "no grant"}`;
    const onKeyDown = (event) => {
      const by = steps[event.key];
      if (!by || event.altKey || event.metaKey) return; // with those, an arrow is the browser's Back
      event.preventDefault();
      cellAt(within(r + by[0], callers), within(c + by[1], tools)).focus();
    };
    return h("td", { key: tool }, h("button", {
      id: `cell-${r}-${c}`, class: `cell ${tone}`, title: label, "aria-label": label,
      "aria-pressed": String(caller === chosen?.caller && tool === chosen.tool), tabindex: r === stop.r && c === stop.c ? 0 : -1,
      onFocus: () => setVisited({ caller, tool, r, c }), onClick: () => onChoose({ caller, tool }), onKeyDown,
    }, mark));
  };
  const heading = (scope, name) => h("th", { key: name, scope, title: name }, h(Name, {}, name));
  const content = () => {
    if (error) return h(Problem, { error });
    if (!rows.length || !tools.length) return h(Empty, {}, whyEmpty(matrix));
    return h("table", { class: "matrix", "aria-label": "Callers by tools" },
      h("thead", {}, h("tr", {}, h("td", { class: "corner" }), tools.map((tool) => heading("col", tool)), h("td", { class: "rest" }))),
      h("tbody", {}, rows.map((row, r) => h("tr", { key: row.caller }, heading("row", row.caller), tools.map((tool, c) => cell(row, r, tool, c)), h("td", {})))));
  };
  return h("div", { class: "card matrix-box", ref: box, tabindex: -1, "aria-busy": loading }, content());
}

function whyEmpty({ question, tools, total_callers: totalCallers, total_tools: totalTools }) {
  if (!totalTools) return question.tools.search ? `No tool matches “${question.tools.search}”.` : "No server offers a tool yet. Upstreams says how each is doing.";
  if (!tools.length || totalCallers) return "This page is past the end of the list. Go back a page.";
  const matching = question.callers.search && ` that matches “${question.callers.search}”`;
  if (question.allowed) return `No caller${matching} may use ${tools.length < totalTools ? "a tool on this page of tools" : "any of these tools"}.`;
  return matching ? `No caller matches “${question.callers.search}”.` : "No key or grant names a caller yet.";
}

function Chosen({ me, chosen, question, onClose }) {
  if (!chosen) return h("aside", { class: "card matrix-why unchosen" }, h(Empty, {}, "Choose a cell to see why."));
  const [server, tool] = chosen.tool.split(/\/(.*)/s);
  const asked = { caller: chosen.caller, server, tool, for: question.for, intent: question.intent };
  return h("aside", { class: "card matrix-why", "aria-label": "The chosen cell" },
    h("button", { class: "close-cell", onClick: onClose }, "Close"),
    h(Why, { me, question: asked }));
}
