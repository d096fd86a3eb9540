// The Grants page: the grants and blocks on one server, who wrote each and when it ends.
// The address holds server, q, only and offset, and the fields of the form in grants_form.js.
import { call, useQuery } from "./api.js";
import { ChangeDialog } from "./change.js";
import { everyone } from "./change_effects.js";
import { appliedSource, expiry, Moment, Term, whoKeeps } from "./change_tuple.js";
import { Badge, Empty, h, Name, Pager, Problem, Search, useRef, useState } from "./dom.js";
import { closedForm, GrantForm } from "./grants_form.js";
import { go, revise } from "./route.js";

const every = 3000;
const filters = { "": "Grants and blocks", grants: "Only grants", blocks: "Only blocks", timed: "Only with an expiry" };

export function Grants({ me, params }) {
  const servers = useQuery((signal) => call("GET", "/admin/servers", undefined, signal), [], { every: 5 * every });
  if (!servers.data) return h(Problem, { error: servers.error });
  const names = [...new Set([...servers.data.servers.map(({ name }) => name), ...(me.owns ?? [])])].sort();
  const server = params.server ?? me.owns?.[0] ?? names[0];
  const seesAll = me.role === "admin" || me.role === "auditor";
  if (!server) return h(Empty, {}, "The config has no servers yet.");
  return h("div", { class: "grants-page" },
    h("div", { class: "bar" },
      h("h1", {}, "Grants"),
      h("label", {}, "Server ", h("select", { id: "server", value: server, onChange: ({ target }) => go("grants", { server: target.value }) },
        [...new Set([...names, server])].map((name) => h("option", { value: name }, name))))),
    seesAll && !servers.data.servers.some(({ name }) => name === server) &&
      h("p", { class: "notice warn" }, "The config has no server named ", h(Name, {}, server), "."),
    h(ServerGrants, { key: server, me, server, params }));
}

function ServerGrants({ me, server, params }) {
  const { q = "", only = "", offset = "0" } = params;
  const path = `/admin/servers/${encodeURIComponent(server)}/grants?${new URLSearchParams({ search: q, only, offset })}`;
  const list = useQuery((signal) => call("GET", path, undefined, signal), [path], { every });
  // The last page stays while the next one loads, so that the pager and the form keep the focus.
  const last = useRef();
  const page = (last.current = list.error ? undefined : list.data ?? last.current);
  const [change, setChange] = useState();
  const [done, setDone] = useState();
  const status = useRef();

  const mayWrite = me.role === "admin" || me.role === "writer" || me.owns?.includes(server);
  const show = (changed, options) => revise("grants", { server, ...changed }, options);
  const propose = (proposed) => {
    setDone();
    setChange(proposed);
  };
  function finish() {
    setDone(change.writes ? ["Added ", change.writes[0]] : ["Removed ", change.deletes[0]]);
    if (change.writes) show(closedForm, { replace: true });
    status.current.focus(); // the button that opened the change is about to go
    list.refresh();
  }

  return [
    h("div", { class: "bar grants-tools" },
      h(Search, { label: "Search by who or what", value: q, onChange: (text) => show({ q: text, offset: 0 }, { replace: true }) }),
      h("select", { "aria-label": "Show", value: only, onChange: ({ target }) => show({ only: target.value, offset: 0 }) },
        Object.entries(filters).map(([value, text]) => h("option", { value }, text))),
      page?.total > 0 && h(GrantsPager, { page, turn: (to) => show({ offset: to }) }),
      mayWrite && page && h("button", { id: "new-grant", class: params.on ? undefined : "primary", "aria-expanded": Boolean(params.on), onClick: () => show(params.on ? closedForm : { on: "tool" }) },
        params.on ? "Close the form" : "Grant or block")),
    mayWrite && page && params.on && h(GrantForm, { server, grantable: page.grantable, params, onEdit: (fields) => show(fields, { replace: true }), onSubmit: propose }),
    h("div", { ref: status, class: "grants-done good", role: "status", tabIndex: -1 }, done && [done[0], h(Name, {}, inWords(done[1])), "."]),
    h(Problem, { error: list.error }),
    page && h("div", { class: "card scroll", "aria-busy": !list.data },
      page.total === 0
        ? h(Empty, {}, q || only ? "Nothing on this server matches." : "There are no grants or blocks on this server yet.")
        : h("table", { class: "grants" },
          h("thead", {}, h("tr", {}, ["Who", "As", "On", "Ends", "Written"].map((name) => h("th", {}, name)), mayWrite && h("td"))),
          h("tbody", {}, page.grants.map((grant) => h(GrantRow, { key: inWords(grant), me, grant, onRemove: mayWrite && propose }))))),
    page && h("small", { class: "grants-note" }, "Team memberships, suspensions and grants on toolsets also bear on this server, and are not listed here."),
    change && h(ChangeDialog, { me, ...change, onDone: finish, onClose: () => setChange() }),
  ];
}

const inWords = ({ user, relation, object }) => `${user} ${relation} ${object}`;

function GrantsPager({ page: { offset, total, page_size: size }, turn }) {
  const end = Math.min(offset + size, total);
  return h(Pager, {
    name: "grants", label: `${(offset + 1).toLocaleString()}–${end.toLocaleString()} of ${total.toLocaleString()}`,
    back: offset > 0 && (() => turn(Math.max(offset - size, 0))), on: end < total && (() => turn(end)),
  });
}

function GrantRow({ me, grant, onRemove }) {
  const kept = whoKeeps(me, grant);
  const verb = grant.block ? "Lift" : grant.expired ? "Remove" : "Revoke";
  const remove = () => onRemove({ deletes: [grant], label: `${verb} this ${grant.block ? "block" : "grant"}` });
  return h("tr", {},
    h("td", { class: "who" }, h(Name, {}, grant.user), everyone(grant.user) && h("small", {}, everyone(grant.user))),
    h("td", { "data-label": "As" }, grant.block ? h(Badge, { tone: "bad" }, grant.relation) : grant.relation),
    h("td", { "data-label": "On" }, h(Name, {}, grant.object)),
    h("td", { "data-label": "Ends" }, h(End, { grant })),
    h("td", { "data-label": "Written" }, h("div", {}, grant.sources.map((origin) => h(Origin, { origin })))),
    onRemove && h("td", { class: "remove" },
      kept ? h("small", {}, kept) : h("button", { "aria-haspopup": "dialog", "aria-label": `${verb} ${inWords(grant)}`, onClick: remove }, verb)));
}

function End({ grant }) {
  if (!expiry(grant)) return h("span", { class: "quiet" }, grant.condition ? h(Term, { tuple: grant }) : "never");
  return h("span", { class: grant.expired ? "warn" : undefined }, grant.expired && "expired ", h(Moment, { stamp: expiry(grant) }));
}

function Origin({ origin }) {
  const source = appliedSource(origin) ?? origin.source;
  return h("div", {},
    origin.from_login ? "by the identity provider" : origin.by ? ["by ", h(Name, {}, origin.by)] : "with no recorded author",
    h("small", { class: "whole" }, !origin.from_login && (source ? `source ${source}, ` : "by hand, "), h(Moment, { stamp: origin.at })));
}
