// Each part of the page listens to the feed that it shows. This starts the feeds.

import "./summary.js";
import "./devices.js";
import "./device.js";
import "./labels.js";
import "./anomalies.js";
import "./classes.js";
import "./costs.js";
import "./releases.js";
import "./drift.js";
import { tell } from "./actions.js";
import { $ } from "./dom.js";
import { fleet, refresh, unlock } from "./gateway.js";

async function start() {
  const link = location.hash;
  if (link.startsWith("#token=")) {
    history.replaceState(null, "", location.pathname + location.search); // Off the screen, and out of bookmarks.
    if (!(await unlock(link)))
      tell("That link is out of date; `cila fleet dashboard` prints the current one.");
  }
  await fleet.refresh(); // First, since it tells which device is chosen.
  refresh();
}

$("#unlock").onsubmit = async (event) => {
  event.preventDefault();
  const input = event.target.link;
  if (await unlock(input.value)) start();
  else input.placeholder = "That was not it; try again";
  input.value = "";
};

addEventListener("hashchange", start);
document.addEventListener("visibilitychange", refresh);
start();
