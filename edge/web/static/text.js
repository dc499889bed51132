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

export const when = (time) =>
  new Date(time).toLocaleString(language, {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    second: "2-digit",
    hourCycle: "h23",
  });
