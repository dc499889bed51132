// Signing in, the tabs, and the alarms.

import { alarmWords } from "./alarm.js";
import { action, get, poll } from "./api.js";
import { button, el, fill, icon, openDialog, refill, toast } from "./dom.js";
import { loadWords, switchLanguage, t, when } from "./text.js";

const STATE_EVERY_MS = { line: 1000, station: 400, fleet: 1000, teach: 500 }; // a line's counts change once a second, and asking costs it
const RETRY_MS = 2000;
const STALE_MS = 3500;
const OVERTAKEN_S = 10;
const [main, tabs, tools, alarms, unit] = ["main", "#tabs", "#tools", "#alarms", "#unit"].map((selector) =>
  document.querySelector(selector),
);

const views = {};
let heardMs; // when the state last came
let now;
let began = false;

function showState(state) {
  // An answer may be overtaken by a later one. A time that is far back is that of a unit which has restarted.
  if (state.at_s < now?.at_s && now.at_s - state.at_s < OVERTAKEN_S) return;
  [now, heardMs] = [state, Date.now()];
  refill(alarms, state.alarms, () => state.alarms.map((alarm) => banner(alarm.fault, alarmWords(alarm))));
  document.body.classList.remove("offline");
  for (const view of Object.values(views)) view.update(state);
}

function showLoss(error) {
  if (error?.status === 401) location.reload(); // the token was replaced
  const note = heardMs && t("lastHeard", { time: when(heardMs) });
  refill(alarms, note, () => banner(true, [el("b", {}, t("offline")), " ", note]));
  document.body.classList.add("offline");
  for (const view of Object.values(views)) view.lost?.(note);
}

const banner = (fault, words) => el("div", { class: fault ? "fault" : "" }, icon("warning"), el("div", {}, words));

/** For a view that has just changed something. */
const refresh = () => get("state").then(showState, showLoss);

const invite = action(async () => {
  const { qr } = await get("invitation");
  openDialog(t("addPhone"), t("close"), el("img", { class: "qr", src: qr, alt: "" }), el("p", {}, t("scan")));
});

const loadStyle = (part) =>
  new Promise((onload, onerror) => document.head.append(el("link", { rel: "stylesheet", href: `/static/${part}.css`, onload, onerror })));

async function start(about) {
  const part = about.kind;
  const [state, { makers }] = await Promise.all([get("state"), import(`./${part}.js`), loadWords(part), loadStyle(part)]);
  for (const [name, make] of Object.entries(makers)) views[name] = make(about, state, refresh);

  function route() {
    const names = Object.keys(views);
    const [wanted, detail] = location.hash.slice(1).split("/");
    const shown = names.includes(wanted) ? wanted : names[0];
    const tab = (name) =>
      el("a", { href: `#${name}`, "aria-current": name === shown }, icon(views[name].symbol ?? name), t(`${name}Tab`));
    fill(tabs, names.length > 1 && names.filter((name) => !views[name].unlisted).map(tab));
    fill(main, views[shown].node);
    views[shown].opened?.(detail);
    if (now && !document.body.classList.contains("offline")) views[shown].update(now);
  }

  fill(unit, about.site === "default" ? about.unit : `${about.site} / ${about.unit}`);
  document.title = `${about.unit} · edgesort`;
  if (about.shared) {
    tools.prepend(button("", invite, { id: "invite", symbol: "phone", class: "quiet", "aria-label": t("addPhone") }));
  }
  onhashchange = () => (linkedToken() ? location.reload() : route());
  route();
  showState(state);
  // A link that hangs reports nothing, and neither does a phone that has just woken.
  setInterval(() => Date.now() - heardMs > STALE_MS && showLoss(), 250);
  // A phone that was away may come back to a unit that restarted with other products.
  let lost = false;
  poll("state", STATE_EVERY_MS[about.kind], {
    async use(latest) {
      if (lost && JSON.stringify(await get("about")) !== JSON.stringify(about)) location.reload();
      lost = false;
      showState(latest);
    },
    failed(error) {
      lost = true;
      showLoss(error);
    },
  });
}

function askForToken() {
  const input = el("input", { id: "token", type: "password", placeholder: t("token"), "aria-label": t("token") });
  const onsubmit = (event) => (event.preventDefault(), signIn(input.value.trim()));
  const enter = el("button", { class: "lead" }, t("signIn"));
  fill(main, el("form", { class: "card sign-in", onsubmit }, el("h2", {}, t("signIn")), el("p", {}, t("needToken")), input, enter));
}

async function signIn(token) {
  try {
    const about = await get("about", token ? { headers: { authorization: `Bearer ${encodeURIComponent(token)}` } } : {});
    if (began) return location.reload(); // a browser never tries again for a script that it failed to get
    began = true;
    await start(about);
  } catch (error) {
    if (error.status !== 401) return showLoss(error), setTimeout(() => signIn(token), RETRY_MS);
    if (token) toast(t("wrongToken"));
    askForToken();
  }
}

// The token comes after the #, which is never sent or logged, and is taken out of the address bar at once.
const linkedToken = () => new URLSearchParams(location.hash.slice(1)).get("token");
const token = linkedToken();
if (token) history.replaceState(null, "", "/");
onhashchange = () => linkedToken() && location.reload();
fill(tools, button(t("otherLanguage"), switchLanguage, { id: "language", class: "quiet" }));
signIn(token);
