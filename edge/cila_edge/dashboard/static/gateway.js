// Talking to the gateway: the token, single requests, and feeds that keep themselves fresh.

import { $ } from "./dom.js";

export const FEW_LABELS = 2;

/** What the operator is looking at. */
export const view = {
  device: new URLSearchParams(location.search).get("device") ?? "",
  find: "",
  attention: false,
  limit: 50,
  labels: FEW_LABELS,
  updates: 50,
  chosen: "",
  seconds: 3600,
};

export async function ask(method, path, body) {
  const response = await send(method, path, body, localStorage.getItem("token"));
  $("#locked").hidden = response.status !== 401;
  if (response.status === 401) $("main").hidden = true;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

async function send(method, path, body, token) {
  try {
    return await fetch(`api/${path}`, {
      method,
      headers: { Authorization: `Bearer ${token}` },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(30_000),
    });
  } catch {
    throw new Error("The gateway does not answer.");
  }
}

/** Asks again and again while the page is in view. `latest` is the last answer. */
class Feed {
  latest = null;
  failure = "";
  #listeners = [];
  #turn = 0;
  #timer;

  constructor(path, everyMs, fields) {
    Object.assign(this, { path, everyMs, fields });
  }

  on(listener) {
    this.#listeners.push(listener);
  }

  async refresh() {
    const turn = ++this.#turn;
    clearTimeout(this.#timer);
    if (document.hidden) return;
    const query = new URLSearchParams(this.fields.map((field) => [field, view[field]]));
    const [answer, failure] = await ask("GET", `${this.path}?${query}`).then(
      (answer) => [answer, ""],
      (error) => [null, error.message],
    );
    if (turn !== this.#turn) return; // The operator has moved on meanwhile.
    this.#timer = setTimeout(() => this.refresh(), this.everyMs);
    this.failure = failure;
    showOutage();
    if (answer) this.latest = answer;
    if (answer) for (const listener of this.#listeners) listener(answer);
  }
}

export const fleet = new Feed("fleet", 1000, ["device", "find", "attention", "limit", "labels"]);
export const releases = new Feed("releases", 2000, ["chosen"]);
export const drift = new Feed("drift", 10_000, ["device", "seconds"]);
export const classes = new Feed("classes", 2000, []);
export const costs = new Feed("costs", 3000, ["updates"]);
const feeds = [fleet, releases, drift, classes, costs];

export const refresh = () => Promise.all(feeds.map((feed) => feed.refresh()));

/** Change the view, and refresh the feeds that depend on what changed. */
export function look(changes) {
  Object.assign(view, changes);
  const affected = feeds.filter((feed) => feed.fields.some((field) => field in changes));
  return Promise.all(affected.map((feed) => feed.refresh()));
}

/** Keep the token of a link, or a bare token, if the gateway takes it. Storage belongs to this port alone. */
export async function unlock(link) {
  const token = encodeURIComponent(link.trim().split("#token=").at(-1));
  const response = await send("GET", "fleet", undefined, token).catch(() => null);
  if (response?.ok) localStorage.setItem("token", token);
  return response?.status !== 401;
}

function showOutage() {
  const isDown = fleet.failure && $("#locked").hidden;
  $("#outage").hidden = !isDown;
  $("#outage").textContent = isDown ? `${fleet.failure} What you see may be out of date; still trying.` : "";
  document.body.classList.toggle("stale", Boolean(fleet.failure));
}
