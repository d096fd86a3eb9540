// The feed of decisions, its filters, and the one that is chosen. All of that is in the address.
import { useConnection } from "./api.js";
import { Badge, Choice, Empty, h, Name, Pager, Problem, Search, Time, useLayoutEffect, useRef, Verdict } from "./dom.js";
import { pageSize, useFeed } from "./feed.js";
import { Period } from "./period.js";
import { concise } from "./reason.js";
import { go, href, revise } from "./route.js";
import { Why } from "./why.js";

export function Decisions({ me, params }) {
  const { id, caller, tool, verdict, since, until, before } = params;
  // Older pages are counted from the last row of the first, so new decisions do not shift them.
  const page = before ? Math.max(2, parseInt(params.page) || 2) : 1;
  const [list, panel] = [useRef(), useRef()];
  const holdsStill = (rows) =>
    list.current.matches(":hover, :focus-within") || document.activeElement.matches(".waiting") ||
    list.current.getBoundingClientRect().top < 0 || rows.some((row) => row.id === id);
  const feed = useFeed({ caller, tool, verdict, since, until, before, skip: before && (page - 2) * pageSize }, { follows: page === 1, holdsStill });
  const view = (changes, options) => revise("decisions", changes, options);
  const turnTo = (to) => view(to === 1 ? { page: "", before: "" } : { page: to, before: before ?? feed.rows.at(-1).id });
  const filtered = Boolean(caller || tool || verdict || since || until);
  useFocusOnChoice(id, list, panel);
  const closeOnEscape = ({ key, target }) => key === "Escape" && !target.closest("dialog") && view({ id: "" });
  function showNew({ detail: clicks }) {
    feed.show();
    if (clicks === 0) list.current.focus(); // the button goes away from under a keyboard user
  }
  return h("div", { class: `split decisions${id ? " chosen" : ""}` },
    h("section", {},
      h("div", { class: "bar" }, h("h1", {}, "Decisions"),
        feed.waiting > 0 && h("button", { class: "waiting", onClick: showNew }, `Show ${feed.waiting} new`),
        h(Pager, {
          name: "page", label: h(Status, { page, until, feed }),
          back: page > 1 && (() => turnTo(page - 1)), on: feed.more && (() => turnTo(page + 1)),
        })),
      h(Filters, { params, view }),
      h(Problem, { error: feed.error }),
      h("div", { class: "card scroll", ref: list, tabIndex: -1, onKeyDown: stepThroughRows },
        feed.rows.length > 0 ? h(Table, { rows: feed.rows, params }) : !feed.error && h(Nothing, { feed, filtered, page }))),
    h("aside", { class: "card why stack", "aria-label": "Why", ref: panel, tabIndex: -1, onKeyDown: closeOnEscape },
      id ? [h("a", { class: "close", href: href("decisions", { ...params, id: "" }) }, "Close"), h(Why, { me, id })] : h(Empty, {}, "Choose a decision to see why.")));
}

// useFocusOnChoice moves the focus to the panel when a decision is chosen, and back to its row when the panel is closed.
function useFocusOnChoice(id, list, panel) {
  const last = useRef();
  useLayoutEffect(() => {
    if (id) panel.current.focus();
    else if (last.current) (document.getElementById(`decision-${last.current}`) ?? list.current).focus();
    last.current = id;
  }, [id]);
}

function stepThroughRows(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const links = [...event.currentTarget.querySelectorAll("tbody a")];
  links[links.indexOf(document.activeElement) + step]?.focus();
}

function Status({ page, until, feed }) {
  const connected = useConnection();
  if (page > 1 || until) return `Page ${page}`;
  if (!connected || feed.error) return h("span", { class: "warn" }, "Not live");
  if (feed.waiting > 0) return h("span", { class: "quiet" }, "Paused");
  return feed.loaded ? h("span", { class: "live" }, "Live") : "Page 1";
}

function Nothing({ feed, filtered, page }) {
  if (!feed.loaded) return h(Empty, {}, "Loading…");
  if (page > 1) return h(Empty, {}, "There are no more decisions.");
  if (filtered && feed.any) return h(Empty, {}, "No decision matches these filters. ", h("a", { href: href("decisions") }, "Show all"));
  return h(Empty, {}, "No decision is recorded yet. They appear as agents list and call tools.");
}

const verdicts = { "": "Any verdict", allow: "Allowed", deny: "Denied" };
const periods = { "": "Any time", "15m": "Last 15 minutes", "1h": "Last hour", "1d": "Last day", "7d": "Last 7 days" };

function Filters({ params, view }) {
  const narrow = (changes, options) => view({ ...changes, page: "", before: "" }, options);
  // Back undoes a whole word, and not each pause in typing it.
  const search = (name, label) =>
    h(Search, { label, value: params[name], onChange: (text) => narrow({ [name]: text }, { replace: Boolean(params[name] && text) }) });
  return h("div", { class: "filters" },
    search("caller", "Caller"), search("tool", "Tool"),
    h(Choice, { label: "Verdict", options: verdicts, value: params.verdict, onChange: (verdict) => narrow({ verdict }) }),
    h(IdSearch, { onFind: (id) => view({ id }) }),
    h(Period, { lengths: periods, since: params.since, until: params.until, onChange: narrow }));
}

// IdSearch opens a decision as soon as it has a whole id, which may be pasted with the text around it.
function IdSearch({ onFind }) {
  function find({ target }) {
    const [id] = /\b[0-7][0-9A-Z]{25}\b/i.exec(target.value) ?? [];
    target.setCustomValidity(id || !target.value ? "" : "A decision's id has 26 letters and digits.");
    if (!id) return;
    target.value = "";
    onFind(id.toUpperCase());
  }
  const onKeyDown = ({ key, target }) => key === "Enter" && target.reportValidity();
  return h("input", { type: "search", placeholder: "Decision id", "aria-label": "Decision id", spellcheck: false, onInput: find, onKeyDown });
}

const Table = ({ rows, params }) => h("table", { class: "feed" },
  h("thead", {}, h("tr", {}, ["Time", "Verdict", "Caller", "Request"].map((name) => h("th", {}, name)))),
  h("tbody", {}, rows.map((record) => h(Row, { key: record.id, record, params }))));

function Row({ record, params }) {
  const address = { ...params, id: record.id };
  const request = record.tool?.replace(/^tool:/, "") || record.method || "login";
  const note = record.verdict === "deny" ? `${record.stage}: ${concise(record.reason)}` : record.method?.endsWith("/list") && `${record.listed ?? 0} listed`;
  return h("tr", { onClick: ({ target }) => !target.closest("a") && go("decisions", address) },
    h("td", { class: "quiet" }, h(Time, { stamp: record.time })),
    h("td", {}, record.pending ? h(Badge, { tone: "warn" }, "no answer") : h(Verdict, { allowed: record.verdict === "allow" })),
    h("td", {}, h(Name, {}, record.caller || "unknown"), record.user && h("small", {}, "for ", h("bdo", { dir: "ltr" }, record.user))),
    h("td", {},
      h("a", { id: `decision-${record.id}`, href: href("decisions", address), "aria-current": record.id === params.id ? "true" : undefined }, h(Name, {}, request)),
      note && h("small", { title: note }, h("bdo", { dir: "ltr" }, note))));
}
