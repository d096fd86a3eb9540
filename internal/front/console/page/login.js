// The login form, and the one-time link that logs in without it.
import { key, useQuery } from "./api.js";
import { Command, h, Problem, useRef } from "./dom.js";

// redeem trades a one-time link's code for a key.
export async function redeem(code) {
  const answer = await (await fetch("login", { method: "POST", body: new URLSearchParams({ code }) })).json();
  if (!answer.key) throw new Error(answer.message);
  key.set(answer.key);
}

export function Login({ problem, onKey }) {
  const secret = useRef();
  const issuers = useQuery(async (signal) => (await fetch("issuers", { signal })).json(), []);
  const submit = (event) => {
    event.preventDefault();
    key.set(secret.current.value.trim());
    onKey();
  };
  return h("section", { class: "card login stack" },
    h("h1", {}, "Log in"),
    h(Problem, { error: problem }),
    issuers.data?.map((issuer) =>
      h("a", { class: "button primary", href: `oidc?${new URLSearchParams({ issuer })}` }, `Continue with ${new URL(issuer).host}`)),
    h("form", { class: "stack", onSubmit: submit },
      h("label", { for: "key" }, "Your own key, or one with the role admin or auditor"),
      h("input", { ref: secret, id: "key", type: "password", autocomplete: "off", required: true }),
      h("button", { class: "primary" }, "Log in with this key")),
    h("p", { class: "quiet" }, "Or get a one-time link:"),
    h(Command, { text: "toolgate console" }));
}
