// The console's frame: who is logged in, and which page shows. Each page is a component in its own file.
import { Activity } from "./activity.js";
import { useAction, useOutage } from "./api.js";
import { Approvals, useWaiting } from "./approvals.js";
import { Decisions } from "./decisions.js";
import { Badge, Empty, h, Name, Problem, render, Time, useLayoutEffect, useRef } from "./dom.js";
import { Grants } from "./grants.js";
import { Login, NotLoggedOut, useLogin } from "./login.js";
import { Matrix } from "./matrix.js";
import { Mine } from "./mine.js";
import { href, useRoute } from "./route.js";
import { Upstreams } from "./upstreams.js";

const operates = (me) => me.role === "admin" || me.role === "auditor";
const owns = (me) => operates(me) || me.owns.length > 0;

// The server decides what a login may do. opens only hides the pages that it would refuse.
const pages = [
  { id: "decisions", title: "Decisions", Page: Decisions, opens: operates },
  { id: "activity", title: "Activity", Page: Activity, opens: operates },
  { id: "matrix", title: "Matrix", Page: Matrix, opens: operates },
  { id: "access", title: "Access", Page: Mine, opens: (me) => me.person },
  { id: "approvals", title: "Approvals", Page: Approvals, opens: () => true },
  { id: "grants", title: "Grants", Page: Grants, opens: owns },
  { id: "upstreams", title: "Upstreams", Page: Upstreams, opens: owns },
];

function Console() {
  const route = useRoute();
  const login = useLogin(route);
  if (login.me) return h(Frame, { login, route });
  return [
    h("header", {}, h(Brand)),
    h(Outage),
    h("main", {}, login.pending ? h(Empty, {}, "Logging in…") : h(Login, { login })),
  ];
}

const Brand = () => h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 22, height: 22 }), "toolgate");

function Outage() {
  const outage = useOutage();
  return h("div", { id: "outage", role: "status" }, outage && h("p", { class: "notice warn" },
    h("strong", {}, "Not up to date since ", h(Time, { stamp: outage.since.toISOString() }), ". "),
    outage.cause, " What is shown may be old. The page keeps trying; on the gate's machine, ", h("code", {}, "toolgate status"), " says whether it runs."));
}

function Frame({ login, route }) {
  const { me } = login;
  const open = pages.filter((page) => page.opens(me));
  const current = route.page && route.page !== "login" ? pages.find((page) => page.id === route.page) : open[0];
  const title = current?.title ?? "No such page";
  const waiting = useWaiting(me);
  const logOut = useAction(login.logOut);
  const main = useRef();
  useLayoutEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · toolgate`;
  }, [waiting, title]);
  // As after a page load, the keyboard starts from the top of a new page, unless that has placed the focus itself.
  useLayoutEffect(() => {
    if (main.current.contains(document.activeElement) && document.activeElement !== main.current) return;
    main.current.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [current]);
  const link = (page) =>
    h("a", { key: page.id, href: href(page.id), "aria-current": page === current ? "page" : undefined },
      page.title, page.id === "approvals" && waiting > 0 && h("span", { class: "count" }, waiting));
  return [
    h("header", {},
      h(Brand),
      h("nav", { "aria-label": "Pages" }, open.map(link)),
      h("span", { id: "me", title: me.principal },
        h(Name, {}, me.principal),
        me.role && h(Badge, { tone: "quiet" }, me.role),
        h("button", { id: "logout", "aria-disabled": logOut.busy, onClick: () => logOut.run() }, "Log out"))),
    h(Outage),
    h("div", { id: "problem" }, h(Problem, { error: login.problem }), logOut.error && h(NotLoggedOut, { error: logOut.error, login })),
    h("main", { ref: main, tabIndex: -1, "aria-label": title }, open.includes(current)
      ? h(current.Page, { key: `${me.principal} ${me.role}`, me, params: route.params })
      : h(NotOpen, { me, page: current, instead: open[0] })),
  ];
}

const NotOpen = ({ me, page, instead }) =>
  h("section", { class: "card login stack" },
    h("h1", {}, page ? `${page.title} is not open to you` : "There is no such page"),
    page && h("p", {}, "The rights of ", h(Name, {}, me.principal), " do not open this page. An admin can change them, or you can log out and log in as someone else."),
    h("a", { class: "button", href: href(instead.id) }, `Go to ${instead.title}`));

// A gate in the background ends when nothing uses it, and an open page counts as use.
setInterval(() => fetch("icon.svg", { method: "HEAD" }).catch(() => {}), 60_000);

render(h(Console), document.getElementById("console"));
