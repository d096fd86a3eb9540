// The console's frame: who is logged in, and which page shows. Each page is a component in its own file.
import { call, key, useAction, useQuery } from "./api.js";
import { Approvals, useWaiting } from "./approvals.js";
import { Decisions } from "./decisions.js";
import { h, Name, Problem, render, useEffect, useState } from "./dom.js";
import { Grants } from "./grants.js";
import { Login, redeem } from "./login.js";
import { Matrix } from "./matrix.js";
import { go, href, useRoute } from "./route.js";
import { Upstreams } from "./upstreams.js";

const operates = (me) => me.role === "admin" || me.role === "auditor";
const owns = (me) => operates(me) || me.owns?.length > 0;

// The server decides what a login may do. opens only hides the pages that it would refuse.
const pages = [
  { id: "decisions", title: "Decisions", Page: Decisions, opens: operates },
  { id: "matrix", title: "Matrix", Page: Matrix, opens: operates },
  { id: "approvals", title: "Approvals", Page: Approvals, opens: () => true },
  { id: "grants", title: "Grants", Page: Grants, opens: owns },
  { id: "upstreams", title: "Upstreams", Page: Upstreams, opens: owns },
];

function Console() {
  const route = useRoute();
  const [problem, setProblem] = useState();
  const login = useQuery(async (signal) => key.get() && call("GET", "/admin/me", undefined, signal), [], { every: 3000 });
  const code = route.page === "login" && route.params.code;
  useEffect(() => {
    if (!code) return;
    go("", {}, { replace: true });
    redeem(code).then(login.refresh, setProblem);
  }, [code]);
  useEffect(() => {
    const end = ({ detail }) => {
      key.forget();
      setProblem(detail);
      login.refresh();
    };
    addEventListener("loggedout", end);
    return () => removeEventListener("loggedout", end);
  }, []);
  if (login.data) return h(Frame, { me: login.data, route, onLogOut: login.refresh });
  return [h("header", {}, h(Brand)), h("main", {}, !key.get() && h(Login, { problem, onKey: login.refresh }))];
}

const Brand = () => h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), "toolgate");

function Frame({ me, route, onLogOut }) {
  const open = pages.filter((page) => page.opens(me));
  const current = open.find((page) => page.id === route.page) ?? open[0];
  const waiting = useWaiting(me);
  const logOut = useAction(async () => {
    await call("DELETE", "/admin/me");
    key.forget();
    onLogOut();
  });
  document.title = `${waiting ? `(${waiting}) ` : ""}${current.title} · toolgate`;
  return [
    h("header", {},
      h(Brand),
      h("nav", { "aria-label": "Pages" }, open.map((page) => h("a", { href: href(page.id), "aria-current": page === current ? "page" : undefined }, page.title))),
      h("span", { id: "me" }, h(Name, {}, me.principal), h("button", { id: "logout", onClick: () => logOut.run() }, "Log out"))),
    h("div", { id: "problem" }, h(Problem, { error: logOut.error })),
    h("main", {}, h(current.Page, { me, params: route.params })),
  ];
}

render(h(Console), document.getElementById("console"));
