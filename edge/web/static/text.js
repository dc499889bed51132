// English and Chinese.

export const language = localStorage.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");
const words = {};

/** Adds a part's tables to those that are loaded. */
export async function loadWords(part) {
  const tables = await (await fetch(`/static/${part}.${language}.json`)).json();
  for (const [name, table] of Object.entries(tables)) words[name] = { ...words[name], ...table };
}

await Promise.all(["common", "names"].map(loadWords));
document.documentElement.lang = language === "zh" ? "zh-Hans" : "en";

export function switchLanguage() {
  localStorage.language = language === "zh" ? "en" : "zh";
  location.reload();
}

const filledIn = (text, values = {}) => text.replace(/\{(\w+)\}/g, (_, name) => values[name]);

export const t = (key, values) => filledIn(words.page[key], values);

/** The word for a key of the unit's. A user's own products and grades keep their names. */
export const word = (table, key, otherwise = key) => (Object.hasOwn(words[table], key) ? words[table][key] : otherwise);

export const named = (name) => word("names", name);

/** The words for the cause of an error or an alarm, or null if it has none but the unit's English. */
export function cause({ cause_code: code, values }) {
  const text = word("causes", code, null);
  return text && filledIn(text, { ...values, product: named(values?.product), label: named(values?.label) });
}

export const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;

export const whole = (value) => Math.round(value).toLocaleString(language);

export const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone);

export function duration(allSeconds) {
  const all = Math.max(1, Math.round(allSeconds));
  const [hours, minutes, seconds] = [Math.floor(all / 3600), Math.floor(all / 60) % 60, all % 60];
  return t(hours ? "hours" : minutes ? "minutes" : "seconds", { hours, minutes, seconds });
}

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

export const clockTime = (moment) => new Date(moment).toLocaleTimeString(language, CLOCK);

export const when = (moment, { time = true } = {}) =>
  new Date(moment).toLocaleString(language, { month: "short", day: "numeric", ...(time && { ...CLOCK, second: "2-digit" }) });
