const ANSWER_WITHIN_MS = 10000;

/** The server answered, and said no. */
export class Refusal extends Error {}

async function request(path, options = {}) {
  const answer = await fetch(path, { signal: AbortSignal.timeout(ANSWER_WITHIN_MS), ...options });
  if (!answer.ok) throw new Refusal((await answer.text()).trim());
  return answer;
}

export async function read(view, query) {
  return (await request(`api/${view}?${new URLSearchParams(query)}`)).json();
}

/** One of `streamica ctl`'s commands. */
export function command(stream, kind, entries = []) {
  const headers = { "Content-Type": "application/json" };
  return request("api/command", { method: "POST", headers, body: JSON.stringify({ stream, kind, entries }) });
}

export function reason(error) {
  return error instanceof Refusal ? error.message : `No answer from the daemon: ${error.message}`;
}
