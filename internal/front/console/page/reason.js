// The reasons that the gate records for a refusal. They are stored, and `why` compares them, so they are shortened only for display.

const words = (reason) => reason.split(/[:,]? /);

// concise has the refused object once. A recorded reason gives what the caller was told and then the cause, and both may name it.
export function concise(reason = "") {
  const [told, object] = /^.*?\bno \S+ on ([^\s:]+:\S*?)[:,]? /.exec(reason) ?? [];
  if (!told) return reason;
  const cause = reason.slice(told.length).replace(/\S+?(?=[:,]?(?: |$))/g, (word) => (word === object ? "it" : word));
  return told + cause.replace(" lacks it on it", " lacks it");
}

// mentions says whether a reason names a server's path or host, given as Activity lists it.
export const mentions = (reason, server, name) =>
  words(reason).some((word) => word === `resource:${server}${name}` || word === `host:${server}/${name.replace(":", "/")}`);
