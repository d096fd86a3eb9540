// A person's requests on the Access page: the form that makes one, and what became of each.
import { call, useAction } from "./api.js";
import { Badge, h, Name, Problem, Time, useLayoutEffect, useRef } from "./dom.js";
import { Folded } from "./folded.js";

const hour = 60 * 60;
const day = 24 * hour;
const lengths = [[hour, "an hour"], [day, "a day"], [7 * day, "7 days"], [30 * day, "30 days"], [90 * day, "90 days"], [0, "with no end"]];

export function AskForm({ tool, onSent, onClose }) {
  const reason = useRef();
  const seconds = useRef();
  useLayoutEffect(() => reason.current.focus(), []);
  const ask = useAction(async () => {
    await call("POST", "/admin/requests", { server: tool.server, tool: tool.name, reason: reason.current.value, seconds: Number(seconds.current.value) });
    await onSent();
    onClose();
  });
  const submit = (event) => {
    event.preventDefault();
    ask.run();
  };
  return h("form", { onSubmit: submit, onKeyDown: ({ key }) => key === "Escape" && onClose() },
    h("label", { class: "reason" }, "What do you need it for?", h("input", { ref: reason, required: true, maxLength: 1000 })),
    h("label", {}, "For how long?",
      h("select", { ref: seconds }, lengths.map(([value, text]) => h("option", { value, defaultSelected: value === 7 * day }, text)))),
    h("button", { class: "primary", "aria-disabled": ask.busy }, "Send request"),
    h(Problem, { error: ask.error }));
}

// Requests lists those that stand and then those that have ended, each newest first. A change in the list is read out.
export function Requests({ requests, ended }) {
  const items = [...requests.toReversed(), ...ended.toReversed()];
  return h("section", { class: "card", "aria-label": "Your requests", "aria-live": "polite", hidden: items.length === 0 },
    h("h2", {}, "Your requests"),
    h(Folded, { items, row: (request) => h(Request, { key: request.id, request }) }));
}

function Request({ request }) {
  const { tone, word, sentence } = outcome(request);
  return h("li", {},
    h("div", { class: "what" },
      h(Name, {}, request.tool),
      request.seconds > 0 && ` for ${lengthText(request.seconds)}`,
      request.reason && h("small", {}, "You wrote: ", h("bdi", {}, request.reason)),
      request.reply && h("small", {}, "They wrote: ", h("bdi", {}, request.reply)),
      h("small", {}, sentence)),
    h(Badge, { tone }, word));
}

function outcome({ id, state, ended, until, ...request }) {
  const by = h(Name, {}, request.by);
  const expires = h(Time, { stamp: request.expires });
  if (ended === "granted") return { tone: "good", word: "granted", sentence: ["Granted by ", by, until && [" until ", h(Time, { stamp: until })], "."] };
  if (ended === "used") return { tone: "good", word: "used", sentence: ["Allowed once by ", by, ". The call ran."] };
  if (state === "denied") return { tone: "bad", word: "denied", sentence: ["Denied by ", by, !ended && [". You can ask again after ", expires], "."] };
  if (ended) return { tone: "quiet", word: "expired", sentence: ["It expired ", state === "allowed" ? "unused" : "with no answer", " at ", expires, "."] };
  if (request.withdrawn) return { tone: "quiet", word: "withdrawn", sentence: "You may no longer ask for this, so nobody is asked." };
  if (state === "allowed") return { tone: "good", word: "allowed once", sentence: ["Allowed once by ", by, ". Make the call before ", expires, "."] };
  return { tone: "warn", word: "waiting", sentence: [`Request ${id} waits for an answer until `, expires, "."] };
}

function lengthText(seconds) {
  const [size, unit] = [[day, "day"], [hour, "hour"], [60, "minute"], [1, "second"]].find(([each]) => seconds % each === 0);
  return new Intl.NumberFormat("en", { style: "unit", unit, unitDisplay: "long" }).format(seconds / size);
}
