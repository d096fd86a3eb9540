// Who gains and loses what by a plan. However large the plan is, the totals are whole and the lists start short.
import { h, Name, useState } from "./dom.js";
import { worthFolding } from "./folded.js";

const isWildcard = (user) => user.endsWith(":*");
const isGroup = (user) => user.includes("#");
const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

// everyone puts a wildcard into words.
export const everyone = (user) => isWildcard(user) && (user === "user:*" ? "every person" : `every ${user.slice(0, -2)}`);

// Wildcards and then teams come first, since each stands for any number of callers.
const breadth = (user) => (isWildcard(user) ? 2 : isGroup(user) ? 1 : 0);
const widest = (change) => change.users.reduce((most, user) => Math.max(most, breadth(user)), 0);

const abilities = { can_read: "reading", can_write: "writing to", can_reach: "reaching", can_request: "asking for", can_approve: "approving", can_manage: "managing", can_use: "using" };

// summary says who has any change on one side, which is "gains" or "loses".
function summary(changes, side) {
  const users = [...new Set(changes.filter((change) => change[side]?.length).flatMap((change) => change.users))];
  const wildcards = users.filter(isWildcard).map(everyone), teams = users.filter(isGroup).length;
  const callers = users.length - wildcards.length - teams;
  if (wildcards.length > 0) {
    const but = side === "gains" ? "now or later, unless they are blocked or have it already" : "unless they keep it some other way";
    return `${wildcards.join(" and ")} ${side} access, ${but}.`;
  }
  const who = [callers > 0 && count(callers, "caller"), teams > 0 && `anyone in ${count(teams, "team")}`].filter(Boolean);
  return `${who.join(" and ") || "nobody"} ${who.length > 1 || callers > 1 ? side.slice(0, -1) : side} access.`;
}

// Some shows the first few of a list, and more on request.
function Some({ items, first, show }) {
  const [limit, setLimit] = useState(first);
  const left = items.length - limit;
  if (!worthFolding(left)) return [items.map(show)];
  return [items.slice(0, limit).map(show), h("button", { type: "button", class: "more", onClick: () => setLimit(limit + 10 * first) }, `${left.toLocaleString()} more`)];
}

const showObject = (object) => h("span", {}, h(Name, {}, object));
const showUser = (user) => h("span", {}, isWildcard(user) ? h("strong", {}, everyone(user)) : [isGroup(user) && "anyone in ", h(Name, {}, user)]);

function Effect({ change }) {
  const ability = change.relation && (abilities[change.relation] ?? `${change.relation} on`);
  const side = (name, tone) => change[name]?.length > 0 &&
    h("p", { class: "names" }, h("span", { class: tone }, ability ? `${name} ${ability}` : name), h(Some, { items: change[name], first: 6, show: showObject }));
  return h("div", { class: "effect" },
    h("p", { class: "names" }, h(Some, { items: change.users.toSorted((a, b) => breadth(b) - breadth(a)), first: 6, show: showUser })),
    side("gains", "good"), side("loses", "bad"));
}

export function Effects({ plan }) {
  const changes = [...(plan.changes ?? []), ...(plan.others ?? [])].sort((a, b) => widest(b) - widest(a));
  return h("div", { class: "stack effects" },
    h("div", { role: "status" },
      changes.length === 0
        ? h("p", { class: "total" }, "Nobody gains or loses access today.")
        : ["gains", "loses"].map((side) => h("p", { class: "total" }, summary(changes, side)))),
    plan.warnings?.map((warning) => h("p", { class: "warn" }, `Warning: ${warning}.`)),
    h(Some, { items: changes, first: 5, show: (change) => h(Effect, { change }) }));
}
