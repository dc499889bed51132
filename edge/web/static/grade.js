// The hand-fed view: choose the lot and the product, give a photo, see its grade.

import { action, get, newId, post, request } from "./api.js";
import { button, el, empty, fill, icon, refill, toast } from "./dom.js";
import { keepDraft, keptDraft } from "./draft.js";
import { limitsRow } from "./limits.js";
import { NO_LOT, chooseLot, hearLots, lotBar, lotName, myLot, who } from "./phone.js";
import { Picture, livePicture } from "./picture.js";
import { productCalled, productName, products } from "./products.js";
import { notice, refusalNotice, showResult } from "./result.js";
import { cause, t } from "./text.js";

const OVERLAY_MS = 3000; // for which a result takes the live picture's place
const FIRST_SIDE_MS = 600_000; // after which a reload drops it, since that fruit has surely gone
const FILES_FAULT = [400, 413];

export function gradeView(about, state) {
  products.splice(0, Infinity, ...about.products);
  hearLots(state);
  let { camera } = state;
  let product = productCalled(camera?.product ?? localStorage.product) ?? products[0];
  let draft = null; // as `keepDraft` takes it
  let picture = null; // of the draft's first photo
  let result = null;
  let trouble = null; // a card that says why there is no result
  let misplaced = null; // the photo that was just refused as another product's
  let seenId = camera?.latest?.id; // of the camera's results
  let busy = false;

  const live = camera && livePicture(() => []);
  const bar = lotBar(() => draw());
  const [chips, stage, hint, side, actions, limits, cameraLot] = ["chips", "stage", "hint", "side", "actions", "", ""].map(
    (name) => el("div", { class: name }),
  );
  const pickers = {
    take: el("input", { type: "file", id: "take", accept: "image/*", capture: "environment", hidden: true }),
    upload: el("input", { type: "file", id: "upload", accept: "image/*,.heic,.heif", hidden: true }),
  };
  const node = el(
    "div",
    { class: `grade ${camera ? "with-camera" : ""}` },
    el("div", { class: "choosers" }, bar.node, chips),
    el("div", { class: "shown" }, stage, hint),
    side,
    actions,
    Object.values(pickers),
  );

  const complain = (parts) => ([result, trouble] = [null, el("section", { class: "card result doubt" }, parts)]);

  /** An action during which the buttons are off, and whose failure stays in view in place of any earlier grade. */
  const work = (handler) =>
    action(async (...args) => {
      if (busy) return;
      busy = true;
      draw();
      try {
        await handler(...args);
      } catch (error) {
        const unanswered = draft?.key && !error.status;
        complain(unanswered ? notice(t("unanswered"), t("offline"), t("unansweredAdvice")) : notice(t("notGraded"), error.message));
      } finally {
        busy = false;
        draw();
      }
    });

  function show(entry) {
    trouble = misplaced = null;
    result = entry && { ...showResult(entry), untilMs: performance.now() + OVERLAY_MS };
    sessionStorage.result = entry?.id ?? "";
  }

  /** The picture is made again only if the first photo is another. */
  function setDraft(next) {
    if (next?.files[0] !== draft?.files[0]) picture = null;
    draft = next?.files.length ? next : null;
    return keepDraft(draft);
  }

  async function aim(region) {
    await post("camera/choose", { product: product.name, region });
    camera = { ...camera, product: product.name, region };
  }

  const chooseProduct = work(async (chosen) => {
    product = chosen;
    localStorage.product = chosen.name;
    const photo = misplaced;
    show(null);
    if (photo) await setDraft({ product: chosen.name, files: [photo] }), await preview(); // but it is not counted unasked
    if (camera) await aim(null);
  });

  function form(files, fields) {
    const body = new FormData();
    for (const [name, value] of Object.entries(fields)) if (value != null) body.set(name, value);
    files.forEach((file, index) => body.set(index ? "other_side" : "photo", file));
    return body;
  }

  async function preview() {
    if (picture || !draft) return;
    const made = new Picture();
    const load = (blob) => {
      const url = URL.createObjectURL(blob);
      return made.load(url).finally(() => URL.revokeObjectURL(url));
    };
    await load(draft.files[0]).catch(async () => {
      await load(await (await request("preview", { method: "POST", body: form(draft.files.slice(0, 1), {}) })).blob());
    });
    picture = made;
  }

  /** What was good in a refused photo is kept: the side that could be graded, or the meat beside a bad region. */
  async function answered(entry) {
    const kept = entry.items.length ? [] : product.region ? draft.files : draft.files.filter((_, at) => at !== entry.refused_side);
    show(entry);
    if (entry.reason_code === "wrong_product" && draft.files.length === 1) [misplaced] = draft.files;
    await setDraft({ product: draft.product, files: kept });
    await preview();
  }

  /** The result, if the unit got the photo after all, which spares a slow link a second upload. */
  const lookFor = (key) => get(`sent/${key}`);

  async function send() {
    const found = draft.key && (await lookFor(draft.key));
    if (found) return answered(found);
    const lot = myLot();
    if (lot === null) return chooseLot(sendDraft), preview();
    show(null);
    await setDraft({ ...draft, key: draft.key ?? newId() });
    const body = form(draft.files, { product: product.name, region: draft.region?.join(), lot, by: who() });
    await answered(await post("grade", body, { key: draft.key }).catch(refused));
  }

  /** A photo from the phone's camera exists nowhere else, so it is dropped only for a fault of its own. */
  async function refused(error) {
    const own = FILES_FAULT.includes(error.status) && !draft.region;
    if (error.status < 500) await setDraft({ ...draft, key: null, files: own ? draft.files.slice(0, -1) : draft.files });
    await preview().catch(() => {});
    throw error;
  }

  const addPhoto = work(async (file) => {
    const files = [...(product.two_sides && draft && !draft.several ? draft.files.slice(0, 1) : []), file];
    scrollTo(0, 0);
    show(null);
    if (files.reduce((sum, each) => sum + each.size, 0) > 0.999 * about.max_upload_bytes) {
      const reason = cause({ cause_code: "too_large", values: { mb: about.max_upload_bytes / 1e6 } });
      return complain(notice(t("notGraded"), reason, t("smaller")));
    }
    await setDraft({ product: product.name, files });
    if (!product.region && (!product.two_sides || files.length > 1)) return send();
    await preview().catch(refused);
    if (!product.two_sides) return;
    // A bad first side is refused while the fruit still lies that way up. With no answer it is judged with the second.
    draw();
    const trial = post("grade", form(files, { product: product.name, trial: true }), { once: false });
    const tried = await trial.catch((error) => (error.status ? refused(error) : null));
    if (tried?.reason_code === "wrong_product") misplaced = file;
    if (tried?.reason_code) complain(refusalNotice(tried)), await setDraft(null);
    else if (tried?.found > 1) await setDraft({ ...draft, several: true }); // whose other sides can't be told apart
  });

  function useCamera(path) {
    const use = work(async () => {
      const lot = myLot();
      if (lot === null && path === "take") return chooseLot(use);
      if (camera.product !== product.name) await aim(null);
      const entry = await post(`camera/${path}`, { lot, by: who() });
      seenId = entry?.id ?? seenId;
      camera = { ...camera, has_first_side: !entry && path === "take" };
      show(entry);
    });
    return use;
  }

  const [takeWithUnit, takeOneSide, dropFirstSide] = ["take", "one-side", "cancel"].map(useCamera);
  const sendDraft = work(send);
  const discard = work(() => (show(null), setDraft(null)));
  const aimAt = action(aim);
  const aimAtMyLot = action(() => post("camera/lot", { lot: myLot() }));
  const setRegion = (region) => (setDraft({ ...draft, region }), show(null), draw());
  const tooThin = () => toast(t("tooThin"));

  for (const picker of Object.values(pickers)) {
    picker.onchange = () => {
      const [file] = picker.files;
      if (file) addPhoto(file);
      picker.value = ""; // or the same file could not be chosen twice
    };
  }
  node.ondragover = (event) => event.preventDefault();
  node.ondrop = (event) => {
    event.preventDefault();
    if (event.dataTransfer.files.length && !draft?.key) addPhoto(event.dataTransfer.files[0]);
  };

  function buttons(waiting, retake) {
    const big = (key, onclick, options) => button(t(key), onclick, { id: `do-${key}`, disabled: busy, ...options });
    const photo = (lead) => [
      big("take", () => pickers.take.click(), { symbol: "camera", class: `touch-only ${lead}` }),
      big("upload", () => pickers.upload.click(), { symbol: "photo", class: lead && "mouse-lead" }),
    ];
    const cancel = big("cancel", discard);
    if (waiting === "photo") return [photo("lead"), big("oneSide", sendDraft), cancel];
    if (draft) return [big("grade", sendDraft, { symbol: "grade", class: "lead" }), cancel, retake && photo("")];
    if (!camera) return photo("lead");
    const take = big("unitCamera", takeWithUnit, { symbol: "grade", class: "lead wide" });
    return [take, waiting ? [big("oneSide", takeOneSide), big("cancel", dropFirstSide)] : photo("")];
  }

  /** Leaves a node that is already there alone, since moving it would end a drag or restart an animation. */
  function place(parent, ...nodes) {
    const wanted = nodes.filter(Boolean);
    if (wanted.length !== parent.children.length || wanted.some((each, i) => each !== parent.children[i])) {
      fill(parent, wanted);
    }
  }

  const invitation = empty("camera", t("invite"));
  const noResult = el("section", { class: "card idle" }, empty("grade", t("noResult")));

  function draw() {
    const firstPhoto = product.two_sides && draft?.files.length === 1 && !draft.key && !draft.several;
    const waiting = firstPhoto ? "photo" : !draft && camera?.has_first_side && "camera";
    const onResult = result && !draft && (!camera || performance.now() < result.untilMs);
    const onLive = camera && !draft && !onResult;
    const onRegion = onLive ? productCalled(camera.product).region : draft && !draft.key && product.region;
    const advice = [
      waiting && t(result || trouble ? "oneSideKept" : "turnOver"),
      draft?.several && t("severalFruit"),
      onLive && camera.product !== product.name && t("cameraGrades", { product: productName(camera.product) }),
      onRegion && t(draft && result ? "dragAgain" : "dragRegion"),
    ].find(Boolean);
    const bound = Boolean(draft && !misplaced);
    const chip = (each) =>
      button(productName(each.name), () => chooseProduct(each), { "aria-pressed": each === product, disabled: bound && each !== product });
    const lot = myLot();
    const itsLimits = !draft && state.limits[lot]?.[product.name];
    const elsewhere = about.triggered && lot !== null && camera.lot !== lot && t("cameraCounts", { name: lotName(camera.lot) });
    const retake = Boolean(draft && result);
    bar.draw();
    refill(chips, [product.name, bound], () => products.map(chip));
    refill(hint, advice, () => advice && el("p", {}, icon(waiting ? "history" : "grade"), advice));
    refill(actions, [waiting, Boolean(draft), retake, busy], () => buttons(waiting, retake));
    refill(limits, [product.name, lot, itsLimits], () => itsLimits && limitsRow(product.name, lot, itsLimits));
    refill(cameraLot, elsewhere, () => elsewhere && el("section", { class: "card row" }, el("p", { class: "problem" }, elsewhere), button(t("useMyLot"), aimAtMyLot)));
    live?.offerRegion(camera.region, productCalled(camera.product).region && aimAt, tooThin);
    picture?.offerRegion(draft.region, onRegion && !busy && setRegion, tooThin);
    place(stage, onResult ? result.photos : (picture?.node ?? live?.node ?? (!trouble && invitation)));
    place(side, elsewhere && cameraLot, trouble ?? result?.card ?? noResult, onLive && result?.photos, itsLimits && limits);
    node.classList.toggle("answered", Boolean(result || trouble));
    node.setAttribute("aria-busy", busy);
  }

  const fetchResult = action(async (id) => {
    const entry = await get(`history/${id}`);
    seenId = camera?.latest?.id === id ? id : seenId;
    if (!draft && !busy) show(entry), draw();
  });

  let soughtAt; // the version at which an unanswered photo was last looked for

  function update(now) {
    hearLots((state = now));
    result?.refresh(state.version);
    if (busy) return bar.draw();
    if (draft?.key && soughtAt !== state.version) {
      soughtAt = state.version;
      const { key } = draft;
      const use = (found) => found && draft?.key === key && (busy ? (soughtAt = null) : work(answered)(found));
      lookFor(key).then(use, () => (soughtAt = null));
    }
    if (camera) {
      if (state.camera.has_first_side && !camera.has_first_side) show(null); // it was another fruit's
      camera = state.camera;
      // A phone that works in another lot must not take the camera's grade for its own.
      const mine = camera.latest && [null, camera.latest.lot_id ?? NO_LOT].includes(myLot());
      if (mine && camera.latest.id !== seenId && !draft) fetchResult(camera.latest.id);
      else if (!mine) seenId = camera.latest?.id;
    }
    draw();
  }

  /** After a reload, which a change of language is too. */
  const resume = work(async () => {
    const kept = await keptDraft();
    const its = productCalled(kept?.product);
    if (its && !(its.two_sides && kept.files.length === 1 && !kept.key && Date.now() - kept.keptMs > FIRST_SIDE_MS)) {
      [draft, product] = [kept, its];
      if (kept.key) complain(notice(t("unanswered"), t("unansweredAdvice")));
      await preview().catch(() => {});
    } else if (sessionStorage.result) {
      await get(`history/${sessionStorage.result}`).then(show, () => {});
    }
  });

  resume();
  const opened = () => chips.querySelector("[aria-pressed=true]").scrollIntoView({ block: "nearest", inline: "nearest" });
  return { node, update, opened };
}
