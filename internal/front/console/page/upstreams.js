// How each server is doing. One server's address also shows how it differs from its pins.
import { call, useQuery } from "./api.js";
import { Badge, Empty, Facts, h, Name, Problem, Time, useEffect, useRef } from "./dom.js";
import { href } from "./route.js";
import { Differences } from "./upstreams_review.js";

const every = 2000;
const listServers = async (signal) => (await call("GET", "/admin/servers", undefined, signal)).servers;

export function Upstreams({ me, params }) {
  const page = useRef();
  useEffect(() => {
    if (document.activeElement === document.body) page.current.focus({ preventScroll: true }); // the link that was followed has gone
  }, [params.server]);
  return h("section", { class: "narrow upstreams", ref: page, tabindex: -1 },
    params.server ? h(Server, { key: params.server, me, name: params.server }) : h(Servers, {}));
}

function Servers() {
  const { data: servers, error } = useQuery(listServers, [], { every });
  const row = (server) => h("article", { key: server.name, class: "card server" },
    h("h2", {}, h("a", { href: href("upstreams", { server: server.name }) }, h(Name, {}, server.name)), h(Badges, { server })), h(State, { server }));
  return [
    h("div", { class: "bar" }, h("h1", {}, "Upstreams")),
    h(Problem, { error }),
    servers && !error && h("div", { class: "stack" }, servers.length ? servers.map(row) : h(Empty, {}, "There is no server to show.")),
  ];
}

function Server({ me, name }) {
  const { data, error, refresh } = useServer(name);
  const { server, review } = (!error && data) || {};
  // Differences outlasts an error or a restart of the gate, since it would start anew with everything selected.
  const lastReview = useRef();
  lastReview.current = review ?? lastReview.current;
  return [
    h("div", { class: "bar" }, h("h1", {}, h("a", { href: href("upstreams") }, "Upstreams"), " / ", h(Name, {}, name))),
    h(Problem, { error }),
    h("div", { class: "stack" },
      server && h("article", { class: "card server" }, h("h2", {}, h(Badges, { server })), h(State, { server }), h(Facts, {
        pairs: [["Since", h(Time, { stamp: server.since })], ["Transport", server.transport], ["Protocol", server.protocol],
          ["Sessions", String(server.sessions)], ["Failures", String(server.failures)]],
      })),
      lastReview.current && h(Differences, { me, review: lastReview.current, outdated: !review, refresh })),
  ];
}

// useServer follows a server. Its review may be large, so that is read again only when its digest has changed.
function useServer(name) {
  const last = useRef();
  return useQuery(async (signal) => {
    const server = (await listServers(signal)).find((each) => each.name === name);
    if (!server) throw new Error(`There is no server ${name} among those that you may see.`);
    if (!server.reached) return { server };
    if (last.current?.digest !== server.digest) last.current = await call("GET", `/admin/servers/${encodeURIComponent(name)}/held`, undefined, signal);
    return { server, review: last.current };
  }, [name], { every });
}

const tones = { up: "good", down: "bad", starting: "none" };

const Badges = ({ server }) => [
  h(Badge, { tone: tones[server.state] }, server.state),
  !server.reached && h(Badge, { tone: "warn" }, "not reached"),
  server.differences > 0 && h(Badge, { tone: "warn" }, `${server.differences} to review`),
  server.dropped > 0 && h(Badge, { tone: "warn" }, `${server.dropped} dropped`),
  server.left_out > 0 && h(Badge, { tone: "warn" }, `${server.left_out} left out`),
];

const State = ({ server }) => [
  h("p", {}, comparison(server)),
  server.left_out > 0 && h("p", {}, "Some of its definitions cannot be served: ", h("code", {}, "toolgate tools"), " says why."),
  server.error && h("p", { class: "bad" }, server.error),
];

// comparison says that the tools are as pinned only if they can be compared now.
function comparison({ state, reached, tools, differences, dropped, left_out: leftOut }) {
  if (!reached) return "It has not been reached since the gate started, so its tools have not been compared with their pins.";
  const same = differences + dropped === 0;
  if (state !== "up") return `It is not up, so its tools cannot be compared now. When last read, ${same ? "they matched" : "it differed from"} what was pinned.`;
  const offered = `The catalog has ${tools} of its tools.`;
  if (same) return `${offered} ${leftOut ? "Those are as they were" : "Every tool is as it was"} pinned.`;
  return `${offered} ${differences ? "It has changed since it was pinned." : "It no longer offers all that were pinned."}`;
}
