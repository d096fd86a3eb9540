// One request's card. What it says of an answer is always what the gate has stored, never what was clicked.
import { call, Refusal, Unreachable, useAction, useQuery } from "./api.js";
import { Arguments, Text } from "./arguments.js";
import { Badge, Facts, h, Problem, Time, useEffect, useRef, useState } from "./dom.js";
import { href } from "./route.js";

const pathOf = (id) => `/admin/approvals/${encodeURIComponent(id)}`;

export const loadRequest = (id, signal) => call("GET", pathOf(id), undefined, signal);

const kinds = { call: "missing grant", sandbox: "refused by a sandbox", run: "toolgate run", person: "asked by a person" };

// choices has each answer's button, and what it sends.
const choices = {
  deny: ["Deny", () => ({ allow: false })],
  once: ["Allow once", () => ({ allow: true })],
  asked: ["Grant as asked", () => ({ allow: true })],
  hour: ["Grant for an hour", () => ({ allow: true, expires: new Date(Date.now() + 3600_000) })],
  always: ["Grant always", () => ({ allow: true, always: true })],
};

// A card shows this only once it has read the request again.
const notRecorded = new Error("The gate did not confirm your answer, and the request still waits. Answer again.");

function useOnScreen(element) {
  const [onScreen, setOnScreen] = useState(true);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => setOnScreen(entries.at(-1).isIntersecting));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return onScreen;
}

// RequestCard shows a request as it was first loaded, and follows its state. It keeps its height meanwhile, so the cards below stay put.
// listed says whether the queue has it now. While paused, it takes no answer.
export function RequestCard({ me, request, listed, paused }) {
  const { id, kind, intent, directory } = request;
  const card = useRef();
  const onScreen = useOnScreen(card);
  const stored = useQuery((signal) => loadRequest(id, signal), [id], { every: onScreen ? (listed ? 3000 : 1000) : undefined });
  useEffect(() => void stored.refresh(), [listed]);
  const text = (value) => value && h(Text, { text: value });
  return h("article", { class: "card stack request", id: `request-${id}`, ref: card },
    h("p", { class: "about" }, h("a", { href: href("approvals", { id }) }, h("code", {}, id)),
      h(Badge, { tone: "none" }, kinds[kind] ?? "approval rule"), h(Time, { stamp: request.created })),
    h("h2", {}, text(request.summary)),
    (request.opens || intent || directory) && h(Facts, { pairs: [
      ["A grant means", request.opens?.map((line) => h("div", { class: "opens" }, text(line)))],
      [kind === "person" ? "Reason" : "Intent", intent && h("q", {}, text(intent.replaceAll("\n", "<U+000A>")))],
      ["Called from", directory && h("code", {}, text(directory))],
    ] }),
    request.needs_admin && h("p", { class: "warn" }, "This widens a sandbox beyond its grantable, so only an owner who is also an admin can allow it."),
    kind === "call" && request.choices?.length > 0 && !request.choices.some(({ answer }) => answer === "once") &&
      h("p", { class: "quiet" }, "It cannot be allowed just once, since its grant opens a sandbox that outlives the call."),
    kind !== "person" && kind !== "run" && h(Arguments, { request }),
    h(Answer, { me, state: stored.error ?? stored.data ?? request, refresh: stored.refresh, id, paused }));
}

// Answer has the buttons of a request that waits, or else its outcome in their place. state is the stored request, or why that cannot be read.
function Answer({ me, id, state, refresh, paused }) {
  const [footer, latest, offered] = [useRef(), useRef(), useRef()];
  const [outdated, setOutdated] = useState();
  const open = state.may_answer && !state.outcome;
  latest.current = state;
  if (open) offered.current = state;
  const answer = useAction(async (body) => {
    footer.current.focus({ preventScroll: true }); // a second Enter does nothing here, and Tab leads on to the next request
    try {
      await call("POST", pathOf(id), body);
    } finally {
      setOutdated(latest.current); // the buttons stay locked until the state has been read again
      refresh();
    }
  });
  const sending = answer.busy || state === outdated;
  const locked = sending || paused || !open;
  return h("footer", { ref: footer, tabIndex: -1, class: open ? "open" : "closed" },
    offered.current && h(Controls, { me, request: offered.current, locked, sending, onAnswer: answer.run }),
    h("div", { class: "outcome", role: "status" }, !open && h(Outcome, { me, state, refused: answer.error instanceof Refusal })),
    open && !sending && h(Problem, { error: answer.error instanceof Unreachable ? notRecorded : answer.error }));
}

function Controls({ me, request, locked, sending, onAnswer }) {
  const [reason, setReason] = useState("");
  const [until, setUntil] = useState("");
  const mayAllow = !request.needs_admin || me.role === "admin";
  const button = (label, body, { usable, ...props }) =>
    h("button", { ...props, "aria-disabled": locked || !usable, onClick: () => !locked && usable && onAnswer({ ...body(), reason }) }, label);
  return h("div", { class: "controls" },
    h("input", { class: "reason", placeholder: "Tell the asker why, if you deny", "aria-label": "Reason", maxLength: 250, onInput: ({ target }) => setReason(target.value) }),
    // The choice after the denial is the first that allows.
    h("div", { class: "answers" }, request.choices.map(({ answer, effect }, index) => button(...choices[answer],
      { class: ["deny", "primary allow"][index] ?? "allow", title: effect, usable: answer === "deny" || mayAllow }))),
    request.choices.some(({ answer }) => answer === "hour") && h("div", { class: "until" },
      h("input", { type: "datetime-local", "aria-label": "End of the grant", max: "9999-12-31T00:00", onInput: ({ target }) => setUntil(target.value) }),
      button("Grant until then", () => ({ allow: true, expires: new Date(until) }), { class: "allow", usable: mayAllow && until !== "" })),
    h("small", {}, sending ? "Sending your answer…" : ["Waits until ", h(Time, { stamp: request.expires })]));
}

// badgeOf returns a tone and a word for a request's state.
function badgeOf({ state, ended, outcome }) {
  if (state === "denied") return ["bad", "denied"];
  if (ended) return { used: ["good", "ran"], granted: ["good", "granted"], expired: ["none", "expired"] }[ended.how];
  if (state === "allowed") return ["good", "allowed"];
  return outcome ? ["none", "withdrawn"] : ["warn", "waiting"];
}

function Outcome({ me, state, refused }) {
  const notTaken = refused && h("p", { class: "warn" }, "Your answer was not taken.");
  if (state instanceof Error) {
    const [word, why] = state.status === 404 ? ["closed", "You may no longer answer this request, or it was replaced or withdrawn."] : ["unknown", state.message];
    return [h("p", {}, h(Badge, { tone: "none" }, word), " ", why), notTaken];
  }
  const [tone, word] = badgeOf(state);
  const decision = state.ended?.decision;
  return [
    h("p", {}, h(Badge, { tone }, word), " ", state.outcome ?? ["This login cannot answer it. It waits until ", h(Time, { stamp: state.expires }), "."], " ",
      decision && (me.role === "admin" || me.role === "auditor") && h("a", { href: href("decisions", { id: decision }) }, "See its decision")),
    notTaken,
    state.reason && h("p", { class: "quiet" }, "Their reason: ", h("q", {}, h(Text, { text: state.reason }))),
  ];
}
