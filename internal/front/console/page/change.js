// A change to tuples: planned and shown first, and written only on confirmation.
//
// Tuples have the form of the API, which is also that of a fix's `write` and `delete` in an answer of why:
//   writes:  [{user, relation, object, condition?: {name, context}}]
//   deletes: [{user, relation, object}]
// Either may be left out. onDone is called once the change is stored.
import { call, Unreachable, useAction, useQuery } from "./api.js";
import { Effects } from "./change_effects.js";
import { ChangedTuple, hasOwnPartOfBlock, staysAfterDelete } from "./change_tuple.js";
import { h, Problem, useLayoutEffect, useRef, useState } from "./dom.js";

// Change is a button that opens a ChangeDialog for the tuples as they are when it is pressed.
export function Change({ me, writes, deletes, label, onDone }) {
  const [opened, setOpened] = useState();
  return [
    h("button", { type: "button", "aria-haspopup": "dialog", onClick: () => setOpened({ writes, deletes, label }) }, label),
    opened && h(ChangeDialog, { me, ...opened, onDone, onClose: () => setOpened() }),
  ];
}

const keyOf = ({ user, relation, object }) => ({ user, relation, object });

// preview asks who holds each tuple today, and then what the change would do. A tuple that the caller cannot remove is planned as staying.
async function preview(me, writes, deletes, signal) {
  const { tuples } = await call("POST", "/admin/tuples/read", { tuple_keys: [...writes, ...deletes].map(keyOf) }, signal);
  const withStored = (tuple) => ({ tuple, stored: tuples?.find((t) => t.user === tuple.user && t.relation === tuple.relation && t.object === tuple.object) });
  const written = writes.map(withStored), deleted = deletes.map(withStored);
  const staying = deleted.filter(({ stored }) => stored && staysAfterDelete(me, stored));
  const going = deleted.filter((each) => !staying.includes(each)).map(({ tuple }) => keyOf(tuple));
  const plan = await call("POST", "/admin/plan", { write: writes, delete: going }, signal);
  const possible = staying.every(({ stored }) => hasOwnPartOfBlock(me, stored)) && (writes.length > 0 || deleted.some(({ stored }) => stored));
  return { written, deleted, plan, possible };
}

// write calls onUnanswered if it cannot tell whether the change was made.
async function write({ written, deleted }, onUnanswered) {
  const { store_id: store } = await call("GET", "/admin/info");
  const writes = written.map(({ tuple }) => tuple);
  const deletes = deleted.filter(({ stored }) => stored).map(({ tuple }) => keyOf(tuple));
  await call("POST", `/stores/${store}/write`, {
    writes: writes.length ? { tuple_keys: writes, on_duplicate: "replace" } : undefined,
    deletes: deletes.length ? { tuple_keys: deletes } : undefined,
  }).catch((error) => {
    if (!(error instanceof Unreachable)) throw error;
    onUnanswered();
    throw new Error(`${error.message} The change may have been made: confirm again to find out.`);
  });
}

// ChangeDialog is for a page that opens the change itself. Its tuples must not change while it is open.
export function ChangeDialog({ me, writes, deletes, label, onDone, onClose }) {
  const dialog = useRef();
  const load = (signal) => preview(me, writes ?? [], deletes ?? [], signal);
  const first = useQuery(load, []);
  const [revised, setRevised] = useState();
  const [unanswered, setUnanswered] = useState(false);
  const shown = revised ?? first.data;
  const close = () => dialog.current?.close();

  const confirm = useAction(async () => {
    const now = await load();
    if (JSON.stringify(now) !== JSON.stringify(shown)) return setRevised(now);
    await write(now, () => setUnanswered(true));
    close();
    onDone?.();
  });
  useLayoutEffect(() => dialog.current.showModal(), []);

  // The second click of a double click lands on whatever has just appeared under the pointer, so it presses nothing.
  const onClickCapture = (event) => event.detail > 1 && event.stopPropagation();
  const title = label.replace(/…$/, "");

  // Cancel has the focus at first, so a key that is held down confirms nothing.
  return h("dialog", { ref: dialog, class: "change card", "aria-label": title, onClickCapture, onClose, onCancel: (event) => confirm.busy && event.preventDefault() },
    h("h2", {}, title),
    h("div", { class: "stack change-body", tabIndex: 0 },
      shown && h("ul", { class: "changed" },
        shown.written.map((each) => h(ChangedTuple, { me, ...each })),
        shown.deleted.map((each) => h(ChangedTuple, { me, ...each, deleted: true }))),
      shown?.possible && h(Effects, { plan: shown.plan }),
      !shown && !first.error && h("p", { class: "quiet" }, "Working out who gains and loses…")),
    h("div", { class: "stack", "aria-live": "polite" },
      revised && !confirm.busy && !confirm.error && h("p", { class: "warn" }, unanswered
        ? "Something has changed, perhaps by your earlier confirmation, so nothing more was written. This is the new plan."
        : "Something changed while you were reading, so nothing was written. This is the new plan."),
      h(Problem, { error: confirm.error ?? first.error })),
    h("div", { class: "change-buttons" },
      h("button", { type: "button", autofocus: true, "aria-disabled": confirm.busy, onClick: () => confirm.busy || close() }, shown?.possible ? "Cancel" : "Close"),
      !shown && (first.error?.status >= 500 || first.error?.status === 429) && h("button", { type: "button", onClick: () => first.refresh() }, "Try again"),
      shown?.possible && h("button", { type: "button", class: "primary", "aria-disabled": confirm.busy, onClick: () => confirm.run() },
        confirm.busy ? "Writing…" : "Confirm")));
}
