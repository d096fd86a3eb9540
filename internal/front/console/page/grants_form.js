// The form for a new grant or block. Its fields are in the address as who, on, what, as and for, so a filled form can be sent to an owner.
import { call, useQuery } from "./api.js";
import { h, useLayoutEffect, useRef, useState } from "./dom.js";

// closedForm is the address's part for a form that is not shown.
export const closedForm = { who: "", on: "", what: "", as: "", for: "" };

// escaped spells a tool's name or a path's segment as an id holds it.
const escaped = (text) => text.replace(/[%:# \p{Cc}]/gu, encodeURIComponent);

// Each type has its name in the form, what the default model's relations give on it (the least first), and the id for what was typed.
const types = {
  tool: { title: "A tool", field: "Tool", id: (name) => [escaped(name)], gives: { grantee: "may use it", requester: "may ask for it", approver: "approves its calls" } },
  server: {
    title: "The whole server", id: () => [],
    gives: { reader: "read-only tools", writer: "all but destructive tools", operator: "every tool", requester: "may ask for any tool", approver: "approves calls", owner: "grants and revokes" },
  },
  resource: {
    title: "A path", field: "Path, with all below it", example: "/srv/data/reports", id: (path) => path.split("/").filter(Boolean).map(escaped),
    gives: { reader: "may read", writer: "may read and write", requester: "may ask for it" },
  },
  host: {
    title: "A host", field: "Host", example: "api.example.com:443 or *.example.com", id: (host) => host.toLowerCase().replace(/^([^:]*):(\d+)$/, "$1/$2").split("/").map(escaped),
    gives: { grantee: "may connect", requester: "may ask for it" },
  },
  prompt: { title: "A prompt", field: "Prompt", id: (name) => [escaped(name)], gives: { grantee: "may use it" } },
};

const hour = 3_600_000;
const terms = { "1h": ["An hour", hour], "8h": ["8 hours", 8 * hour], "1d": ["A day", 24 * hour], "7d": ["7 days", 7 * 24 * hour], "30d": ["30 days", 30 * 24 * hour], "90d": ["90 days", 90 * 24 * hour], always: ["No end"] };

// relationsOn returns what can be written on a type: the relations that the form has words for, and then the rest.
function relationsOn(type, grantable) {
  const known = Object.keys(types[type].gives);
  const rank = ({ relation }) => (known.includes(relation) ? known.indexOf(relation) : known.length);
  return grantable.filter((each) => each.type === type).sort((a, b) => rank(a) - rank(b));
}

export function GrantForm({ server, grantable, params, onEdit, onSubmit }) {
  const offered = Object.keys(types).filter((name) => grantable.some((each) => each.type === name));
  const type = offered.includes(params.on) ? params.on : offered[0];
  const { field, example, gives, id } = types[type];
  const relations = relationsOn(type, grantable);
  const chosen = relations.find(({ relation }) => relation === params.as) ?? relations[0];
  const term = !chosen.timed ? "always" : Object.hasOwn(terms, params.for) ? params.for : "1d";
  const catalog = useQuery((signal) => call("GET", "/admin/tools", undefined, signal), []);
  const form = useRef();
  useLayoutEffect(() => form.current.elements.who.focus(), []);

  function submit(event) {
    event.preventDefault();
    const { who, what = "" } = Object.fromEntries(new FormData(form.current));
    const [, length] = terms[term];
    const tuple = {
      user: who.trim().replace(/^team:[^#]+$/, "$&#member"),
      relation: chosen.relation,
      object: `${type}:${[server, ...id(what.trim())].join("/")}`,
      condition: length && { name: "until", context: { expires: new Date(Date.now() + length).toISOString().replace(/\.\d+/, "") } },
    };
    onSubmit({ writes: [tuple], label: chosen.block ? "Add this block" : "Add this grant" });
  }

  const choice = (label, name, value, options, reset) =>
    h("label", {}, label, h("select", { name, value, onChange: ({ target }) => onEdit({ ...reset, [name]: target.value }) }, options.map(([each, text]) => h("option", { value: each }, text))));
  const describe = ({ relation, block }) => [relation, block ? "beats every grant" : gives[relation]].filter(Boolean).join(": ");
  return h("form", { ref: form, class: "card grant-form", "aria-label": "Grant or block", onSubmit: submit },
    h(TextField, { label: "Who", name: "who", value: params.who, placeholder: "user:alice, agent:ci, team:eng", onEdit }),
    choice("On", "on", type, offered.map((name) => [name, types[name].title]), { what: "", as: "" }),
    field && h(TextField, { key: type, label: field, name: "what", value: params.what, placeholder: example, list: type === "tool" ? "tool-names" : undefined, onEdit }),
    choice("As", "as", chosen.relation, relations.map((each) => [each.relation, describe(each)])),
    choice("For", "for", term, Object.entries(terms).filter(([, [, length]]) => chosen.timed || !length).map(([name, [text]]) => [name, text])),
    h("button", { class: "primary", "aria-haspopup": "dialog" }, "Review"),
    h("datalist", { id: "tool-names" }, catalog.data?.tools.filter((tool) => tool.server === server).map(({ name }) => h("option", { value: name }))));
}

// TextField puts its text in the address when it is left, and not at each key.
function TextField({ label, value = "", onEdit, ...input }) {
  const [typed, setTyped] = useState(value);
  useLayoutEffect(() => setTyped(value), [value]);
  return h("label", {}, label, h("input", {
    ...input, value: typed, required: true, pattern: ".*\\S.*", spellcheck: false, autocapitalize: "off", autocomplete: "off",
    onInput: ({ target }) => setTyped(target.value), onChange: ({ target }) => onEdit({ [input.name]: target.value }),
  }));
}
