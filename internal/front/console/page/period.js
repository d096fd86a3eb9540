// The choice of a period of the audit log: a length of time up to now, or a start and an end.
import { Choice, h, Name, useLayoutEffect, useRef } from "./dom.js";

// Period reports changes to since and until, with the options that go takes. An address may give a length that is not offered.
export function Period({ lengths, since = "", until, onChange }) {
  const between = Boolean(until) || isTime(since);
  const given = between || Object.hasOwn(lengths, since) ? {} : { [since]: `Since ${since}` };
  const choose = (period) => onChange({ since: period === "between" ? new Date(new Date().setHours(0, 0, 0, 0)).toISOString() : period, until: "" });
  return [
    h(Choice, { label: "Period", options: { ...lengths, ...given, between: "Between…" }, value: between ? "between" : since, onChange: choose }),
    between && h("div", { class: "period" },
      h(Moment, { label: "From", value: since, onChange: (time) => onChange({ since: time }, { replace: true }) }),
      h(Moment, { label: "To", value: until, onChange: (time) => onChange({ until: time }, { replace: true }) })),
  ];
}

const isTime = (text) => /^\d{4}-/.test(text) && !Number.isNaN(Date.parse(text));

// Moment edits a time in the browser's zone, as the rows show it. The address has it in UTC, so it means the same to a colleague.
function Moment({ label, value, onChange }) {
  const input = useRef();
  // The box is written only when the address changes, or each redraw would wipe a time that is half typed.
  useLayoutEffect(() => {
    if (document.activeElement === input.current) return;
    const date = new Date(value);
    input.current.value = isTime(value) ? new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19) : "";
  }, [value]);
  const report = ({ target }) => target.validity.valid && onChange(target.value && new Date(target.value).toISOString());
  return h("label", {}, label, h("input", { ref: input, type: "datetime-local", step: 1, min: "2000-01-01T00:00", max: "9999-01-01T00:00", onChange: report }),
    value && !isTime(value) && h(Name, {}, value));
}
