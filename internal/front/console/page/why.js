// Explains one decision, as `toolgate why` does. The page that shows it supplies the card around it.
import { call, useQuery } from "./api.js";
import { Change } from "./change.js";
import { Badge, Command, Empty, Facts, h, Name, Problem, Time, useRef, useState, Verdict } from "./dom.js";
import { Graph } from "./graph.js";
import { concise } from "./reason.js";
import { href } from "./route.js";

const followEvery = 3000;
// Another replica's decision takes a moment to arrive. After this many tries it is not there, and each further one would search the log.
const maxMisses = 3;

// Why explains the recorded decision with this id, or else answers a question about a call. It follows changes.
export const Why = ({ me, id, question }) => h(Explanation, { key: id ?? JSON.stringify(question), me, id, question });

function Explanation({ me, id, question }) {
  const [misses, setMisses] = useState(0);
  const countMiss = (error) => {
    if (error.status === 404) setMisses((count) => count + 1);
    throw error;
  };
  const load = (signal) =>
    id ? call("GET", `/admin/decisions/${encodeURIComponent(id)}`, undefined, signal).catch(countMiss) : call("POST", "/admin/why", question, signal);
  const { data: verdict, error, refresh } = useQuery(load, [], { every: misses < maxMisses ? followEvery : undefined });
  const whole = useRef();
  function onDone() {
    whole.current?.focus(); // the fix's button is about to go
    refresh();
  }
  if (!verdict) return error ? h(Problem, { error }) : h(Empty, {}, "Loading…");
  const record = verdict.recorded;
  return h("div", { class: "explanation stack", ref: whole, tabIndex: -1 },
    h("h2", {}, record?.pending ? h(Badge, { tone: "warn" }, "no answer") : h(Verdict, { allowed: verdict.allowed }),
      h(Name, {}, record ? record.tool || record.method || "login" : verdict.object)),
    record ? h(Recorded, { record }) : h(Facts, { pairs: [["Caller", named(question.caller)], ["For", named(question.for)]] }),
    h(Stages, { verdict }),
    verdict.now && h("p", { class: "now", role: "status" }, concise(verdict.now)),
    verdict.may_ask && h("p", {}, "The caller may ask: what it lacks becomes a request to the server's owners."),
    h(Remedies, { me, verdict, onDone }),
    h(Proof, { verdict }));
}

const named = (...names) => names[0] && names.map((name) => h("div", {}, h(Name, {}, name)));

const Section = ({ title, items }) => items.length > 0 && [h("h3", {}, title), items];

// The gate's sentences put commands and settings between backticks.
const Sentence = ({ text }) => h("p", {}, text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h(Name, {}, part) : part)));

const Recorded = ({ record }) => h(Facts, { pairs: [
  ["Caller", named(record.caller)], ["For", named(record.user)], ["Intent", record.intent], ["Objects", named(...(record.objects ?? []))],
  ["Lacked", named(...(record.lacked ?? []))], ["Approver", named(record.approver)], ["Obligations", record.obligations?.join(", ")],
  ["Request", record.request && h("a", { href: href("approvals", { id: record.request }) }, h(Name, {}, record.request))],
  ["When", h(Time, { stamp: record.time })], ["Decision", named(record.id)],
] });

function outcome(step, pending) {
  if (step.undecided) return { tone: "warn", mark: "?", word: "not decided" };
  if (step.passed) return { tone: "good", mark: "✓", word: "passed" };
  return pending ? { tone: "warn", mark: "✕", word: "no answer" } : { tone: "bad", mark: "✕", word: "refused" };
}

function Stages({ verdict }) {
  const steps = [
    ...(verdict.stages ?? []).map((step) => ({ ...step, ...outcome(step, verdict.recorded?.pending) })),
    ...(verdict.not_run ?? []).map((stage) => ({ stage, tone: "quiet", mark: "–", word: "not run" })),
  ];
  return steps.length > 0 && h("ol", { class: "steps", "aria-label": "Stages" }, steps.map(({ stage, tone, mark, word, detail, passed }) =>
    h("li", { class: tone },
      h("span", { "aria-hidden": true }, mark), h("code", {}, stage),
      h("span", {}, word, detail && h("bdo", { dir: "ltr", class: passed ? "quiet" : "cause" }, ": ", concise(detail))))));
}

// mayWrite hides a button that would be refused. The server decides.
function mayWrite(me, fix) {
  const serverOf = (object) => /^(?:server|tool|prompt|resource|host):([^/]+)/.exec(object)?.[1];
  return me.role === "admin" || [...fix.write, ...fix.delete].every(({ object }) => me.owns?.includes(serverOf(object)));
}

function Remedies({ me, verdict, onDone }) {
  const notes = [...(verdict.hints ?? []), ...(verdict.misses ?? [])].map((text) => h(Sentence, { text }));
  // A recorded decision keeps the fixes of its moment, even once they are no longer needed.
  const fixed = verdict.recorded && verdict.same === false;
  const fixes = (verdict.fixes ?? []).map((fix) => h("div", { class: "remedy", key: fix.commands.join() },
    h("small", {}, fix.reach),
    h(Command, { text: fix.commands.join("\n") }),
    !fixed && mayWrite(me, fix) && h(Change, { me, writes: fix.write, deletes: fix.delete, label: "Apply this fix…", onDone })));
  return [
    h(Section, { title: fixes.length > 0 ? "Nearest" : "What to do", items: notes }),
    h(Section, { title: fixed ? "What would have allowed it" : "To allow it, narrowest first", items: fixes }),
  ];
}

function Proof({ verdict }) {
  const answers = verdict.user ? [verdict, ...(verdict.also ?? [])] : [];
  const steps = answers.flatMap((answer) => [...(answer.blocks ?? []), ...(answer.proof ?? [])]);
  if (steps.length === 0 && !verdict.lapsed && !verdict.fixes?.length) return null;
  const authors = (step) => [step.written, ...(step.also_written ?? [])].map((origin) => origin.says).join("; ");
  const origins = new Map(steps.filter((step) => step.written).map((step) => [step.says, authors(step)]));
  const moment = verdict.no_history ? `By today's graph, since ${verdict.no_history}` : "By the graph of that moment, and today's config";
  return [
    h("h3", {}, verdict.recorded ? moment : "By the graph"),
    answers.map((answer) => h(Graph, { answer })),
    h(Section, {
      title: "Who wrote it",
      items: [...origins].map(([tuple, origin]) => h("p", { class: "origin" }, h("bdo", { dir: "ltr" }, tuple), h("small", {}, origin))),
    }),
  ];
}
