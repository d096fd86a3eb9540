// One tuple of a change, with who holds it today and what follows from that.
import { Badge, h, Name } from "./dom.js";

const appliedPrefix = "apply:";

// appliedSource returns the name under which `toolgate tuple apply` wrote an origin, if it did.
export const appliedSource = ({ source }) => (source?.startsWith(appliedPrefix) ? source.slice(appliedPrefix.length) : undefined);

// expiry returns when a timed tuple ends.
export const expiry = ({ condition }) => (condition?.name === "until" ? condition.context?.expires : undefined);

// Moment is a time that may be far off, so it always has its date.
export const Moment = ({ stamp }) =>
  h("time", { dateTime: stamp, title: stamp }, new Date(stamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short", hourCycle: "h23" }));

// Term says how long a tuple holds.
export function Term({ tuple }) {
  if (expiry(tuple)) return ["until ", h(Moment, { stamp: expiry(tuple) })];
  return tuple.condition ? `under the condition ${tuple.condition.name} ${JSON.stringify(tuple.condition.context ?? {})}` : "with no end";
}

const actsAsOwner = (me) => me.role !== "admin" && me.role !== "writer";

// Of a block that several want, an owner withdraws only their own part.
export const hasOwnPartOfBlock = (me, stored) => stored.relation === "blocked" && stored.sources.some((o) => o.as_owner && o.by === me.principal);

// keepers returns the origins of a tuple that the caller's delete would not end. The server has the last word on the others.
function keepers(me, stored) {
  if (!actsAsOwner(me)) return [];
  const isBlock = stored.relation === "blocked";
  return stored.sources.filter((origin) => {
    const own = origin.by === me.principal;
    if (origin.as_owner) return isBlock && !own;
    return !(own && appliedSource(origin)) || hasOwnPartOfBlock(me, stored);
  });
}

export const staysAfterDelete = (me, stored) => keepers(me, stored).length > 0;

// whoKeeps says in a few words why the caller can remove no part of a tuple, if that is so.
export function whoKeeps(me, stored) {
  const [origin] = keepers(me, stored);
  if (!origin || hasOwnPartOfBlock(me, stored)) return undefined;
  if (appliedSource(origin)) return "Change it in its source";
  if (origin.from_login) return "Change it at the identity provider";
  return origin.as_owner ? "Ask its author to lift it" : "Ask an admin to remove it";
}

function whyItStays(origin) {
  if (appliedSource(origin)) return `The source ${appliedSource(origin)} holds it, so it stays: have it taken out of that source's files.`;
  if (origin.from_login) return "The identity provider gives it, so it stays: have the group changed there.";
  if (origin.as_owner) return `${origin.by} wrote this block, so it stays until they lift it.`;
  return `${origin.by || "An admin"} wrote it with an admin's rights, so it stays: ask an admin to remove it.`;
}

function whyItReturns(origin) {
  if (appliedSource(origin)) return `The source ${appliedSource(origin)} holds it, and its next apply puts it back as it was: change that source's files too.`;
  if (origin.from_login) return "The identity provider gives it, and a later login can put it back: change the group there too.";
  return origin.source && "The gate writes it from the server's list of tools, and will put it back: block the tool instead.";
}

function notes(me, tuple, stored, deleted) {
  if (!stored) return deleted ? ["It is not there, so there is nothing to remove."] : [];
  if (deleted) return staysAfterDelete(me, stored) ? keepers(me, stored).map(whyItStays) : stored.sources.map(whyItReturns);
  if (JSON.stringify(tuple.condition) === JSON.stringify(stored.condition)) return ["It is there already."];
  const already = ["It is there already, ", h(Term, { tuple: stored }), ". "];
  if (actsAsOwner(me) && stored.sources.some((origin) => !origin.as_owner)) return [[already, "An admin or a source holds it, so an owner can only make it last longer."]];
  return [[already, "This takes its place."], ...stored.sources.map(whyItReturns)];
}

export function ChangedTuple({ me, tuple, stored, deleted }) {
  return h("li", {},
    h(Badge, { tone: deleted ? "bad" : "good" }, deleted ? "remove" : "add"),
    h("div", {},
      h(Name, {}, tuple.user), " ", h("strong", {}, tuple.relation), " ", h(Name, {}, tuple.object),
      !deleted && h("small", {}, h(Term, { tuple })),
      deleted && stored?.sources.map((origin) => h("small", {}, origin.says)),
      notes(me, tuple, stored, deleted).filter(Boolean).map((note) => h("p", { class: "warn" }, note))));
}
