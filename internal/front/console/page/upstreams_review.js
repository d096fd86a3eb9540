// A server's differences from its pins, and their acceptance. Each is named by its digest, so only what was shown is accepted.
import { call, useAction } from "./api.js";
import { Badge, Command, Facts, h, Name, Problem, useLayoutEffect, useRef, useState } from "./dom.js";

const mostShown = 50;

// Differences shows nothing of a review that is outdated, and keeps the selection for the next.
export function Differences({ me, review, outdated, refresh }) {
  const all = outdated ? [] : [review.instructions ?? [], review.differences.toSorted((a, b) => urgency(b) - urgency(a)), review.dropped ?? []].flat();
  const shown = all.slice(0, mostShown);
  // A difference that appears later is not selected, so it cannot slip under a click that was meant for another.
  const [atFirst] = useState(() => new Set(shown.map((d) => d.digest)));
  const [wanted, setWanted] = useState(atFirst);
  const digests = shown.map((d) => d.digest).filter((digest) => wanted.has(digest));
  const select = (some, on) => setWanted(new Set(on ? [...digests, ...some] : digests.filter((digest) => !some.includes(digest))));

  const [accepted, setAccepted] = useState(0);
  const accept = useAction(async () => {
    setAccepted(0);
    try {
      await call("POST", `/admin/servers/${encodeURIComponent(review.server)}/accept`, { digests });
      setAccepted(digests.length);
      setWanted(new Set());
    } finally {
      refresh();
    }
  });
  const outcome = useRef();
  useLayoutEffect(() => {
    if (accepted || accept.error) outcome.current.focus();
  }, [accepted, accept.error]);

  const mayAccept = me.role === "admin" || me.owns?.includes(review.server);
  const locked = accept.busy || !digests.length;
  const whole = digests.length === all.length;
  return [
    h("div", { class: "outcome", ref: outcome, tabindex: -1, role: "status" },
      h(Problem, { error: accept.error }), accepted > 0 && h("p", { class: "card good" }, `Accepted ${count(accepted)}.`)),
    shown.map((d) => h(Difference, { key: d.digest, difference: d, late: !atFirst.has(d.digest), selected: wanted.has(d.digest), onSelect: (on) => select([d.digest], on) })),
    all.length > 0 && h("div", { key: "accept", class: "card stack accept" },
      all.length > shown.length && h("p", {}, `These are ${shown.length} of ${count(all.length)}. The next appear as you accept these.`),
      h("div", { class: "bar actions" },
        mayAccept && h("button", { class: "primary", "aria-disabled": String(locked), onClick: () => locked || accept.run() }, `Accept ${count(digests.length)}`),
        h("button", { onClick: () => select(shown.map((d) => d.digest), digests.length < shown.length) }, digests.length < shown.length ? "Select all" : "Select none")),
      digests.length > 0 && [
        h("small", {}, `${mayAccept ? "This command also accepts" : "An owner or an admin can accept"} what is selected. It is refused if that has changed again.`),
        h(Command, { text: `toolgate tools accept ${review.server} --digest ${whole ? review.digest : digests.join(",")}` }),
      ]),
  ];
}

const count = (n) => (n === 1 ? "1 change" : `${n} changes`);

// urgency puts first the tools whose access changes, and last those that are only reworded.
const urgency = ({ change, summary }) => (accessChanges(summary) ? 2 : Number(change !== "reworded"));
const accessChanges = (summary) => Boolean(summary?.pinned_access) && summary.pinned_access !== summary.access;

const meanings = {
  new: "new, and held",
  changed: "changed, and held",
  reworded: "reworded: callers get the pinned text",
  dropped: "dropped",
};
const lineTones = { "+": "good", "-": "bad", "@": "quiet" };

function Difference({ difference: { tool, change, diff, summary, in_sessions: inSessions }, late, selected, onSelect }) {
  return h("article", { class: "card stack difference" },
    h("h2", {},
      h("label", {}, h("input", { type: "checkbox", checked: selected, onChange: ({ target }) => onSelect(target.checked) }), tool ? h(Name, {}, tool) : "The server's instructions"),
      h(Badge, { tone: change === "reworded" ? "none" : "warn" }, meanings[change]),
      inSessions && h(Badge, { tone: "none" }, "only in some callers' sessions")),
    late && !selected && h("p", { class: "warn", role: "status" }, "This appeared after you opened the page. Read it, then select it."),
    change === "dropped" && h("p", {}, "The server no longer offers this tool. Accepting forgets its pin, so it is held as new if it returns."),
    summary && h(Summary, { summary }),
    diff && h("pre", { class: "diff" }, diff.map((line) => h("span", { class: lineTones[line[0]] }, line))));
}

function Summary({ summary }) {
  const names = (list) => list?.map((name, i) => [i > 0 && ", ", h(Name, {}, name)]);
  return h(Facts, {
    pairs: [
      ["Access", accessChanges(summary) ? h("strong", { class: "bad" }, `was ${summary.pinned_access}, now ${summary.access}`) : summary.access],
      ["Arguments added", names(summary.added)], ["Arguments removed", names(summary.removed)], ["Arguments changed", names(summary.changed)],
      ["Also differs in", names(summary.parts)],
    ],
  });
}
