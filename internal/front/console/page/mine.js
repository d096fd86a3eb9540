// The Access page: what a person and their agents may use, what the person may ask for, and their requests.
import { call, useQuery } from "./api.js";
import { Badge, Command, Empty, h, Name, Problem, Search, useRef } from "./dom.js";
import { Folded } from "./folded.js";
import { AskForm, Requests } from "./mine_requests.js";
import { href, revise } from "./route.js";

const fullName = (tool) => `${tool.server}/${tool.name}`;

export function Mine({ me, params }) {
  const query = useQuery(readAccess, [me.principal], { every: 3000 });
  const search = (tool) => revise("access", { tool }, { replace: true });
  return h("div", { class: "mine narrow" },
    h("div", { class: "bar" }, h("h1", {}, "Your access"), h(Search, { label: "Search tools", value: params.tool, onChange: search })),
    h(Problem, { error: query.error }),
    query.data && h(Access, { me, params, ...query.data, refresh: query.refresh }));
}

async function readAccess(signal) {
  const [access, { requests, ended }] = await Promise.all(["/admin/me/access", "/admin/requests"].map((path) => call("GET", path, undefined, signal)));
  return { access, requests, ended };
}

function Access({ me, params, access, requests, ended, refresh }) {
  const part = (params.tool ?? "").toLowerCase().replace("__", "/"); // an agent sees SERVER/TOOL as SERVER__TOOL
  const matches = (name) => name.toLowerCase().replace("__", "/").includes(part);
  const usable = access.tools.filter((tool) => !tool.may_ask);
  const askable = access.tools.filter((tool) => tool.may_ask);
  const ask = (tool) => h(Ask, { params, tool, requests, refresh });
  return h("div", { class: "stack" },
    h(Requests, { requests, ended }),
    access.tools.length === 0 && h(FirstSteps, { me }),
    access.tools.length > 0 && h(Tools, { title: "You may use", tools: usable, matches, none: "Nothing yet. Ask for a tool below." }),
    askable.length > 0 && h(Tools, { title: "You may ask for", tools: askable, matches, open: params.ask, action: ask }),
    h(Agents, { me, params, access, matches }));
}

function FirstSteps({ me }) {
  if (me.role === "admin" || me.owns.length > 0) {
    return h("section", { class: "card stack" },
      h("h2", {}, "You have no tools of your own"),
      h("p", {}, "Managing a server gives you none of its tools. You need a grant only to call one yourself, or to have an agent act for you."),
      h("p", {}, h("a", { class: "button", href: href("grants") }, "Go to Grants")));
  }
  return h("section", { class: "card stack" },
    h("h2", {}, "You have no tools yet"),
    h("p", {}, "Send this to an admin, or to the owner of the server that you need, with its name for SERVER. It lets you see that server's tools, ",
      "and ask for them here."),
    h(Command, { text: `toolgate tuple write ${shellWord(me.principal)} requester server:SERVER` }),
    h("p", { class: "quiet" }, "If that changes nothing, you may be blocked on that server. An admin can tell with ", h("code", {}, "toolgate why"), "."));
}

function shellWord(text) {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

function Tools({ title, tools, matches, none, open, action }) {
  const found = tools.filter((tool) => matches(fullName(tool)));
  const row = (tool) =>
    h("li", { key: fullName(tool) },
      h("div", { class: "what" }, h(Name, {}, fullName(tool)), h("small", { class: "about" }, tool.description)),
      tool.approval && h(Badge, { tone: "warn" }, "may need approval"),
      action?.(tool));
  return h("section", { class: "card", "aria-label": title },
    h("h2", {}, title, h("span", { class: "quiet" }, found.length)),
    found.length === 0 && h(Empty, {}, tools.length === 0 ? none : "No tool matches the search."),
    h(Folded, { items: found, isOpen: (tool) => fullName(tool) === open, row }));
}

// Ask offers to ask for a tool, unless a request for it waits or stands denied. Its button stays then, to keep the focus.
function Ask({ params, tool, requests, refresh }) {
  const button = useRef();
  const name = fullName(tool);
  const has = (state) => requests.some((request) => request.tool === name && request.state === state);
  const closed = (has("denied") && "Denied") || (has("pending") && "Asked");
  const open = !closed && params.ask === name;
  const show = (ask) => revise("access", { ask }, { replace: true });
  const close = () => {
    button.current?.focus();
    show("");
  };
  const toggle = () => closed || (open ? close() : show(name));
  const text = closed || (open ? "Cancel" : "Ask");
  return [
    h("button", { ref: button, "aria-label": `${text}: ${name}`, "aria-expanded": open, "aria-disabled": Boolean(closed), onClick: toggle }, text),
    open && h(AskForm, { tool, onSent: refresh, onClose: close }),
  ];
}

function Agents({ me, params, access, matches }) {
  return h("section", { class: "card stack", "aria-label": "Your agents" },
    h("h2", {}, "Your agents", h("span", { class: "quiet" }, access.agents.length + (access.unlisted_agents ?? 0))),
    h("p", { class: "quiet" }, "While an agent acts for you, it may use only what both of you are granted. A rule may still refuse a call."),
    access.agents.map((agent) => h(Agent, { key: agent.agent, params, agent, matches })),
    access.unlisted_agents > 0 && h("p", { class: "warn" }, `${access.unlisted_agents} more are not listed.`),
    access.agents.length === 0 && [
      (me.role === "admin" || me.role === "auditor") && h("p", {}, "An agent that acts in its own name, such as one that ", h("code", {}, "toolgate connect"),
        " set up, is not listed here. ", h("a", { href: href("matrix") }, "Matrix"), " shows what it may use."),
      h("p", {}, "No agent acts for you yet. With your own key, this makes one:"),
      h(Command, { text: `toolgate key create ${shellWord(`agent:${me.principal.replace(/^user:/, "")}/NAME`)}` }),
    ]);
}

function Agent({ params, agent, matches }) {
  const [usable, askable] = [agent.may_use.filter(matches), agent.may_ask.filter(matches)];
  const names = (title, tools) => tools.length > 0 && [h("h3", {}, title), h("p", { class: "names" }, tools.map((tool) => h(Name, {}, tool)))];
  const open = params.agent === agent.agent;
  const toggle = (event) => {
    event.preventDefault();
    revise("access", { agent: open ? "" : agent.agent }, { replace: true });
  };
  return h("details", { open },
    h("summary", { onClick: toggle },
      h(Name, {}, agent.agent),
      h("span", { class: "quiet" }, ` may use ${usable.length}, and ask for ${askable.length}`)),
    open && [
      names("May use", usable),
      names("Asks the server's owners when it calls", askable),
      agent.may_use.length + agent.may_ask.length === 0 && h("p", {}, "It has no tool while it acts for you. Ask an admin or a server's owner for a grant."),
    ]);
}
