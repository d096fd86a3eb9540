// The requests that wait for a person, newest first. No card may move under the pointer just before a click.
import { useQuery } from "./api.js";
import { Empty, h, Problem, Search, useEffect, useLayoutEffect, useRef, useState } from "./dom.js";
import { loadRequest, RequestCard } from "./request.js";
import { go, href } from "./route.js";
import { useQueue } from "./waiting.js";

export { useWaiting } from "./waiting.js";

const pageSize = 20;

// pauseAfterMove is how long no card takes an answer after the cards have moved, in milliseconds: longer than a person takes to notice.
const pauseAfterMove = 750;

const newestFirst = (a, b) => Date.parse(b.created) - Date.parse(a.created) || a.id.localeCompare(b.id);

// matchesSearch reports whether a request has every word of a search. An agent sees SERVER/TOOL as SERVER__TOOL, so either spelling finds it.
function matchesSearch({ id, summary }, search) {
  const text = `${id} ${summary} ${summary.replace("/", "__")}`.toLowerCase();
  return search.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

export function Approvals({ me, params: { id, search = "" } }) {
  const { data, error } = useQueue();
  const waiting = data?.brief ?? [];
  if (id) return h(OneRequest, { key: id, me, id, listed: waiting.some((request) => request.id === id) });
  const matching = waiting.filter((request) => matchesSearch(request, search)).sort(newestFirst);
  const seesAll = me.role === "admin" || me.role === "auditor";
  return h("section", { class: "narrow approvals" },
    h("div", { class: "bar" }, h("h1", {}, "Approvals"),
      h(Search, { label: "Caller, tool or id", value: search, onChange: (text) => go("approvals", { search: text }, { replace: true }) })),
    (data || error) && h(Cards, { key: search, me, waiting: matching, total: waiting.length, unknown: Boolean(error) }),
    h(Problem, { error }),
    data && matching.length === 0 && (data.may_answer || seesAll) && h(Empty, {}, waiting.length > 0 ? "No request that waits matches this search." : "No request waits."),
    data && !data.may_answer && h(Empty, {}, me.person
      ? `${me.principal} may answer no request: that takes an approver or an owner of a server.`
      : "Only a person decides: log in with your own key."));
}

function OneRequest({ me, id, listed }) {
  const first = useRef();
  const { data, error } = useQuery((signal) => loadRequest(id, signal), [id], { every: first.current ? undefined : 2000 });
  first.current ??= data;
  return h("section", { class: "narrow approvals" },
    h("div", { class: "bar" }, h("h1", {}, "Request"), h("a", { href: href("approvals") }, "All that wait")),
    first.current ? h(RequestCard, { me, request: first.current, listed }) : h(Problem, { error }));
}

// useLoaded returns the requests in full, or undefined until it has them all. A card appears whole, since one that grew would move the others.
function useLoaded(briefs, cards) {
  const load = (signal) => Promise.all(briefs.map(({ id }) => cards.find((card) => card.id === id) ?? loadRequest(id, signal).catch((error) => {
    if (error.status !== 404) throw error; // else it has just gone
  })));
  return useQuery(async (signal) => (await load(signal)).filter(Boolean), briefs.map(({ id }) => id), { every: 3000 });
}

// Cards lists the requests. While the queue is unknown, it keeps its cards and counts none as waiting or as closed.
function Cards({ me, waiting, total, unknown }) {
  const list = useRef();
  const [cards, setCards] = useState([]);
  const [limit, setLimit] = useState(pageSize);
  const [moves, setMoves] = useState(0);
  const [settled, setSettled] = useState(0);
  const listed = new Set(waiting.map(({ id }) => id));
  const { data: wanted = [], error } = useLoaded(waiting.slice(0, limit), cards);
  const missing = wanted.filter(({ id }) => !cards.some((card) => card.id === id));
  const [open, closed] = [true, false].map((waits) => cards.filter(({ id }) => listed.has(id) === waits));

  function rearrange(kept) {
    setCards([...[...open, ...missing].sort(newestFirst).slice(0, limit), ...kept].sort(newestFirst));
    if (cards.length > 0) setMoves(moves + 1);
  }
  useEffect(() => {
    const timer = setTimeout(() => setSettled(moves), pauseAfterMove);
    return () => clearTimeout(timer);
  }, [moves]);

  // A card that belongs at the end moves nothing. Any other waits while someone may be reading or aiming, and a finger gives no warning.
  useLayoutEffect(() => {
    if (missing.length === 0) return;
    const inUse = list.current.matches(":hover") || scrollY > 0 || matchMedia("(pointer: coarse)").matches;
    const older = missing.filter((request) => cards.every((card) => newestFirst(card, request) < 0));
    if (open.length === 0 || !inUse) rearrange(closed.slice(0, pageSize));
    else if (older.length > 0) setCards([...cards, ...older]);
  });

  function startAnew() {
    rearrange([]);
    scrollTo(0, 0);
    list.current.focus({ preventScroll: true });
  }
  const more = waiting.length - limit;
  const tally = waiting.length === total ? `${total} waiting` : `${waiting.length} of ${total} waiting`;
  return [
    h("p", { class: `tally${missing.length > 0 ? " arrivals" : ""}` }, unknown ? "The requests cannot be listed now." : tally, missing.length > 0
      ? h("button", { class: "primary", onClick: startAnew }, "Show new requests")
      : closed.length > 0 && !unknown && h("button", { onClick: startAnew }, `Clear ${closed.length} closed`)),
    h("div", { key: "cards", class: "stack requests", ref: list, tabIndex: -1 },
      cards.map((request) => h(RequestCard, { key: request.id, me, request, listed: listed.has(request.id), paused: settled !== moves }))),
    h(Problem, { error }),
    more > 0 && h("p", { class: "tally" }, `${more} more wait behind these.`, h("button", { onClick: () => setLimit(limit + pageSize) }, "Show more")),
  ];
}
