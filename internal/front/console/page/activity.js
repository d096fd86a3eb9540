// The Activity page: what each agent did over a period. The period is read when it is chosen or refreshed, and never polled.
import { AgentActivity } from "./activity_agent.js";
import { lines, useQuery } from "./api.js";
import { Badge, Empty, h, Name, Pager, Problem, Search, Time, useLayoutEffect, useRef } from "./dom.js";
import { Period } from "./period.js";
import { href, revise } from "./route.js";

const pageSize = 20;
const periods = { "1h": "Last hour", "1d": "Last day", "7d": "Last 7 days", "30d": "Last 30 days" };
const defaultPeriod = "1d";

export function Activity({ me, params }) {
  const { since = defaultPeriod, until = "", match = "" } = params;
  const query = useQuery((signal) => readSummary({ since, until, match }, signal), [since, until, match]);
  const filter = (changes) => revise("activity", { page: "", ...changes }, { replace: true });
  return h("div", { class: `activity ${params.caller ? "chosen" : ""}` },
    h("div", { class: "bar" },
      h("h1", {}, "Activity"),
      query.data && h("span", { class: "quiet" }, "As of ", h(Time, { stamp: query.data.readAt })),
      h("button", { onClick: query.refresh }, "Refresh")),
    h("div", { class: "bar filters" },
      h(Search, { label: "Tool, file or host", value: match, onChange: (text) => filter({ match: text }) }),
      h("span", { class: "agent-filters" },
        h(Search, { label: "Agent or person", value: params.agent, onChange: (agent) => filter({ agent }) }),
        h("label", {},
          h("input", { type: "checkbox", checked: Boolean(params.refused), onChange: ({ target }) => filter({ refused: target.checked ? "1" : "" }) }),
          "Only with refusals")),
      h(Period, { lengths: periods, since, until, onChange: filter })),
    h(Problem, { error: query.error }),
    !query.data && !query.error && h(Empty, {}, "Reading the audit log…"),
    query.data && h(Summary, { me, params, ...query.data }));
}

async function readSummary(filters, signal) {
  const readAt = new Date().toISOString();
  const agents = await lines("GET", `/admin/activity?${new URLSearchParams({ ...filters, summary: true })}`, undefined, signal);
  return { agents, readAt, period: { since: filters.since, until: filters.until } };
}

function Summary({ me, params, agents, period }) {
  const part = (params.agent ?? "").toLowerCase();
  const named = (agent) => `${agent.caller} ${agent.user ?? ""}`.toLowerCase().includes(part);
  const shown = agents.filter((agent) => named(agent) && (!params.refused || agent.refused > 0));
  if (shown.length === 0 && !params.caller) {
    const filtered = agents.length > 0 || params.match;
    return h("div", { class: "card" }, h(Empty, {}, filtered ? "No call in this period matches the filters." : "No call was made in this period."));
  }
  const isChosen = (agent) => agent.caller === params.caller && (agent.user ?? "") === (params.user ?? "");
  return h("div", { class: "panes" },
    h(Agents, { params, agents: shown, isChosen }),
    params.caller
      ? h(AgentActivity, { key: `${params.caller} ${params.user}`, me, params, period, agent: agents.find(isChosen) })
      : h("div", { class: "card invitation" }, h(Empty, {}, "Choose an agent to see what it called, touched and was refused.")));
}

function Agents({ params, agents, isChosen }) {
  const pages = Math.max(1, Math.ceil(agents.length / pageSize));
  const page = Math.min(Math.max(Number.parseInt(params.page, 10) || 1, 1), pages);
  const first = (page - 1) * pageSize;
  const shown = agents.slice(first, first + pageSize);
  const turnTo = (to) => to >= 1 && to <= pages && (() => revise("activity", { page: to }));
  if (agents.length === 0) return h("div", { class: "card agents" }, h(Empty, {}, "No agent matches the filters."));
  return h("div", { class: "agents" },
    h("ul", { class: "card" }, shown.map((agent) =>
      h(AgentLink, { key: `${agent.caller} ${agent.user}`, params, agent, chosen: isChosen(agent) }))),
    h(Pager, { name: "agents", label: `${first + 1}–${first + shown.length} of ${agents.length}`, back: turnTo(page - 1), on: turnTo(page + 1) }));
}

function AgentLink({ params, agent, chosen }) {
  const link = useRef();
  const wasChosen = useRef(chosen);
  useLayoutEffect(() => {
    // When the agent's part closes, the focus comes back to where it was opened.
    if (wasChosen.current && !params.caller) link.current.focus();
    wasChosen.current = chosen;
  }, [chosen, params.caller]);
  const address = href("activity", { ...params, caller: agent.caller, user: agent.user, why: "" });
  return h("li", {}, h("a", { ref: link, href: address, "aria-current": chosen ? "true" : undefined },
    h("span", {},
      h(Name, {}, agent.caller),
      agent.user && [" for ", h(Name, {}, agent.user)],
      h("small", {}, agent.calls === 1 ? "1 call, at " : `${agent.calls} calls, the last at `, h(Time, { stamp: agent.last }))),
    agent.failed > 0 && h(Badge, { tone: "warn" }, `${agent.failed} failed`),
    agent.refused > 0 && h(Badge, { tone: "bad" }, `${agent.refused} refused`)));
}
