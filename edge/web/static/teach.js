// Teaching, step by step: the empty belt, each class, the lesson, and the items that disagree with their class.

import { action, post } from "./api.js";
import { button, closeDialog, download, el, fill, openDialog, refill } from "./dom.js";
import { percent, t, word } from "./text.js";

export const makers = { teach: teachView };

function teachView(about, _, refresh) {
  const send = (path, body) => action(async () => (await post(path, body), closeDialog(), await refresh()));
  const step = (title, hint, ...children) => el("section", { class: "card" }, el("h2", {}, t(title)), el("p", { class: "muted" }, t(hint)), children);
  const [belt, classes, lesson, doubts, problem] = Array.from({ length: 5 }, () => el("div", { class: "stack" }));
  const [doing, bar, picture] = [el("b"), el("progress"), el("img", { alt: "" })];
  const job = el("section", { class: "card job" }, el("div", { class: "row" }, doing, button(t("teachStop"), send("stop"), { symbol: "stop", id: "stop" })), bar);
  const name = el("input", { id: "label", maxlength: 48, required: true, placeholder: t("teachName"), "aria-label": t("teachName") });
  const filmNew = action(async () => (await post("film", { label: name.value.trim() }), (name.value = ""), await refresh()));
  const add = el("button", { id: "add" }, t("teachFilm"));
  const form = el("form", { class: "row", onsubmit: (event) => (event.preventDefault(), filmNew()) }, name, add);
  const steps = [step("teachBelt", "teachBeltHint", belt), step("teachClasses", "teachClassesHint", classes, form), step("teachLesson", "teachLessonHint", lesson)];
  const node = el("div", { class: "stack teach" }, job, problem, picture, steps, doubts);

  const askToForget = (label) => () =>
    openDialog(t("teachForgetAsk", { label }), t("close"), button(t("teachForget"), send("forget", { label }), { class: "lead" }));
  const filmed = (pictures) => el("span", { class: pictures ? "tag" : "tag plain" }, pictures ? t("teachPictures", { pictures }) : t("teachNone"));
  const classRow = ({ label, pictures }, disabled) =>
    el(
      "div",
      { class: "row" },
      el("div", { class: "grow" }, el("b", {}, label), filmed(pictures)),
      button(t("teachMore"), send("film", { label }), { disabled }),
      button("", askToForget(label), { symbol: "close", class: "quiet", disabled, "aria-label": t("teachForget") }),
    );
  const result = ({ label, items, held, right }) =>
    el("div", { class: "grow" }, el("b", {}, label), el("span", {}, t("teachRight", { items, held, share: held ? percent(right / held) : "-" })));
  const doubt = ({ name, label, like }) =>
    el(
      "div",
      { class: "doubt-row" },
      el("img", { src: `/api/items/${encodeURIComponent(name)}`, alt: "" }),
      [label, like].map((each) => button(each, send("sort", { name, label: each }))),
      button(t("teachDrop"), send("sort", { name }), { class: "quiet" }),
    );

  function update(state) {
    const [disabled, loaded] = [Boolean(state.job), state.takes.filter(({ label }) => label !== null)];
    const bare = state.takes.find(({ label }) => label === null)?.pictures;
    job.hidden = !state.job;
    add.disabled = disabled;
    if (state.job) {
      const { kind, label, stage = "", done, total } = state.job;
      const what = kind === "film" ? t("teachFilming", { label: label ?? t("teachEmpty") }) : word("stages", stage.split(" ")[0], t("teachWorking"));
      refill(doing, what, () => what);
      if (total) bar.value = done / total;
      else bar.removeAttribute("value");
    }
    picture.hidden = !state.picture;
    if (state.picture && picture.complete && !picture.src.endsWith(state.picture)) picture.src = `/api/picture?${state.picture}`;
    fill(problem, state.problem && el("p", { class: "card failed" }, `${t("failed")} ${state.problem}`)).hidden = !state.problem;
    refill(belt, [bare, disabled], () => el("div", { class: "row" }, filmed(bare), button(t("teachFilm"), send("film"), { id: "empty", disabled })));
    refill(classes, [loaded, disabled], () => loaded.map((take) => classRow(take, disabled)));
    refill(lesson, [loaded.length, disabled, state.expected, state.outdated], () => [
      state.expected?.map(result),
      state.expected && el("span", { class: state.outdated ? "tag doubt" : "tag" }, t(state.outdated ? "teachOutdated" : "teachReady")),
      about.can_train ? button(t("teachStart"), send("teach"), { id: "teach", class: "lead", disabled: disabled || !loaded.length }) : el("p", {}, t("teachElsewhere")),
      state.expected && download(t("teachReport"), "/api/report"),
    ]);
    refill(doubts, state.doubted, () => state.doubts > 0 && step("teachDoubts", "teachDoubtsHint", state.doubted.map(doubt)));
  }

  return { node, update };
}
