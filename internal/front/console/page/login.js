// Who is logged in: the login form, the one-time link that logs in without it, and the ways in which a login ends.
import { call, key, Refusal, request, Unreachable, useAction, useQuery } from "./api.js";
import { Command, h, Problem, useEvent, useLayoutEffect, useMemo, useRef, useState } from "./dom.js";
import { go, keepAddress, restoreAddress } from "./route.js";

// These requests cost the gate next to nothing, so one that takes longer means that it hangs.
const promptly = (...signals) => AbortSignal.any([AbortSignal.timeout(6000), ...signals]);

const refused = (error) => error.status === 401 || error.status === 403;

// causeOf drops the kind of a refusal, which leads its message. The gate says no more of a key that it does not know.
const causeOf = (refusal) => refusal.message.split(": ").slice(1).join(": ") || "it has been revoked, or has expired";

async function whoIsHere(signal) {
  try {
    return { me: await call("GET", "/admin/me", undefined, promptly(signal)) };
  } catch (error) {
    if (refused(error)) return { ended: new Error(`Your login has ended: ${causeOf(error)}. Log in again to come back to this page.`) };
    throw error instanceof Refusal ? new Unreachable(`The gate answered: ${error.message}.`) : error;
  }
}

// useLogin returns the login of this tab, and follows its rights and its end.
export function useLogin(route) {
  const [secret, setSecret] = useState(key.get);
  const [problem, setProblem] = useState();
  function change(next, why) {
    if (next) key.set(next);
    else key.forget();
    setSecret(next);
    setProblem(why);
  }

  const code = route.page === "login" && route.params.code;
  const [redeeming, setRedeeming] = useState(false);
  useLayoutEffect(() => {
    if (!code) return;
    restoreAddress();
    setRedeeming(true);
    request("login", { method: "POST", body: new URLSearchParams({ code }) })
      .then((text) => change(JSON.parse(text).key))
      .catch((error) => setProblem(error instanceof Unreachable ? new Error(`${error.message} Open the link again.`) : error))
      .finally(() => setRedeeming(false));
  }, [code]);
  useLayoutEffect(() => {
    if (route.page !== "login") keepAddress({ waitsForLogin: !secret && !redeeming });
    else if (!code) restoreAddress(); // the way back from a company login that failed
  }, [route, secret, redeeming]);

  const { data, refresh } = useQuery(async (signal) => secret && whoIsHere(signal), [secret], { every: 3000 });
  // Each refresh drops the one before, so only the first of a run of refusals may cause one.
  const doubted = useRef();
  useEvent("unauthenticated", () => {
    if (doubted.current !== data) refresh();
    doubted.current = data;
  });
  useLayoutEffect(() => {
    if (data?.ended) change(null, data.ended);
  }, [data]);
  const me = useMemo(() => data?.me, [JSON.stringify(data?.me)]);

  async function logIn(typed) {
    setProblem();
    if (/[^!-~]/.test(typed)) throw new Error("This is not a key: copy it again, with nothing before or after it.");
    await request("/admin/me", { headers: { Authorization: `Bearer ${typed}` }, signal: promptly() });
    change(typed);
  }
  function forget() {
    go("");
    change(null);
  }
  async function logOut() {
    await call("DELETE", "/admin/me", undefined, promptly()).catch((error) => {
      if (error.status !== 401) throw error;
    });
    forget();
  }
  return { me, pending: Boolean(secret || code || redeeming), problem, logIn, logOut, forget };
}

export function Login({ login }) {
  const input = useRef();
  const issuers = useQuery(async (signal) => JSON.parse(await request("issuers", { signal })), []);
  const logIn = useAction(login.logIn);
  useLayoutEffect(() => {
    document.title = "Log in · toolgate";
    input.current.focus();
  }, []);
  async function submit(event) {
    event.preventDefault();
    await logIn.run(input.current.value.trim());
    input.current?.select();
  }
  return h("section", { class: "card login stack" },
    h("h1", {}, "Log in"),
    h(Problem, { error: logIn.error ?? login.problem }),
    issuers.data?.map((issuer) =>
      h("a", { class: "button primary", href: `oidc?${new URLSearchParams({ issuer })}` }, `Continue with ${new URL(issuer).host}`)),
    h("form", { class: "stack", onSubmit: submit },
      h("label", { for: "key" }, "Your own key, or one with the role admin or auditor"),
      h("input", { ref: input, id: "key", type: "password", autocomplete: "off", required: true }),
      h("button", { class: "primary", "aria-disabled": logIn.busy }, "Log in with this key")),
    h("p", { class: "quiet" }, "Or get a one-time link:"),
    h(Command, { text: "toolgate console" }));
}

export const NotLoggedOut = ({ error, login }) =>
  h("div", { class: "notice bad", role: "alert" },
    h("p", {}, h("strong", {}, "You may still be logged in. "), error.message),
    h("p", {}, "Try again, or have this tab forget the login. The gate then accepts it until it expires, or until ", h("code", {}, "toolgate key revoke"), " ends it."),
    h("button", { id: "forget", onClick: login.forget }, "Forget it in this tab"));
