// One agent's part of the Activity page: its refusals, each with why and the fixes, and its tools, files and hosts.
import { Empty, h, Name, Time, useLayoutEffect, useRef } from "./dom.js";
import { Folded } from "./folded.js";
import { concise, mentions } from "./reason.js";
import { href, revise } from "./route.js";
import { Why } from "./why.js";

const sandboxVerbs = { connect: "connect to ", open: "open " };

export function AgentActivity({ me, params, period, agent }) {
  const heading = useRef();
  useLayoutEffect(() => {
    // A change of the filters shows the agent anew, and must not take the focus from them.
    if (!document.activeElement.closest(".filters")) heading.current.focus();
  }, []);
  // An address may name a refusal that a newer one has since replaced in the list.
  const unlistedWhy = params.why && !agent?.refusals.entries.some((entry) => entry.decision === params.why);
  const used = (entry) => h(Use, { entry });
  return h("section", { class: "card stack agent" },
    h("a", { class: "back", href: href("activity", { ...params, caller: "", user: "", why: "" }) }, "‹ All agents"),
    h("h2", { ref: heading, tabIndex: -1 },
      h(Name, {}, params.caller),
      params.user && ["for", h(Name, {}, params.user)],
      h("a", { href: href("decisions", { caller: JSON.stringify(params.caller), ...period }) }, "Its decisions")),
    unlistedWhy && h("div", { class: "explained" }, h(Why, { me, id: params.why })),
    !agent && h(Empty, {}, params.match ? "None of its calls in this period matches the filters." : "It made no call in this period."),
    agent && [
      h(Entries, { title: "Refused", list: agent.refusals, open: params.why, row: (entry) => h(Refusal, { me, params, entry }) }),
      h(Entries, { title: "Called", list: agent.tools, row: (entry) => h(Use, { entry, called: true }) }),
      h(Entries, { title: "Files and resources", list: agent.files, row: used }),
      h(Entries, { title: "Hosts", list: agent.hosts, row: used }),
      h("small", {}, "Files and hosts are those that a rule checked or a sandbox recorded. A server may have touched others."),
    ]);
}

function Entries({ title, list, open, row }) {
  const { entries, unlisted } = list;
  if (entries.length === 0 && !unlisted) return null;
  return h("section", { "aria-label": title },
    h("h3", {}, title),
    h(Folded, {
      items: entries,
      isOpen: (entry) => entry.decision === open,
      row: (entry) => h("li", { key: JSON.stringify([entry.server, entry.name, entry.method, entry.on]) }, row(entry)),
    }),
    unlisted > 0 && h("small", { class: "warn" }, `Not listed: ${unlisted} more. Search for a name, or choose a shorter period.`));
}

function Use({ entry, called }) {
  return h("div", { class: "entry" },
    h("span", {}, called ? h(Called, { entry }) : h(Touched, { entry })),
    h(Newest, { entry }));
}

function Refusal({ me, params, entry }) {
  const open = params.why === entry.decision;
  const toggle = () => revise("activity", { why: open ? "" : entry.decision }, { replace: true });
  const verb = Object.hasOwn(sandboxVerbs, entry.method) && sandboxVerbs[entry.method];
  return [
    h("div", { class: "entry" },
      h("span", {},
        verb ? [verb, h(Touched, { entry })] : h(Called, { entry }),
        entry.on?.filter((name) => !mentions(entry.reason, entry.server, name)).map((name) => h("div", {}, h(Name, {}, name))),
        h("small", { class: "bad" }, concise(entry.reason))),
      h(Newest, { entry }),
      h("button", { "aria-expanded": open, onClick: toggle }, "Why")),
    open && h("div", { class: "explained" }, h(Why, { me, id: entry.decision })),
  ];
}

function Called({ entry }) {
  return [entry.method && `${entry.method} `, h(Name, {}, [entry.server, entry.name].filter(Boolean).join("/"))];
}

function Touched({ entry }) {
  return [h(Name, {}, entry.name), h("span", { class: "quiet" }, ` on ${entry.server}`)];
}

// Newest counts an entry, and links to its newest decision.
function Newest({ entry }) {
  return h("span", { class: "newest" },
    `${entry.count}× `,
    h("a", { href: href("decisions", { id: entry.decision }), title: "The newest decision" }, h(Time, { stamp: entry.last })));
}
