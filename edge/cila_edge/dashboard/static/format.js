// Numbers and times as people read them.

const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const LIST = new Intl.ListFormat("en-GB");
const TIME = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat("en-GB", {
  day: "numeric",
  month: "short",
  hour: "2-digit",
  minute: "2-digit",
});

export const whole = WHOLE.format;
export const short = SHORT.format;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

export const score = (value) => (value < 10 ? value.toFixed(2) : short(value));
export const quoted = (name) => `“${name}”`;
export const listed = (names) => LIST.format(names);

const inSeconds = inUnits({ µs: 1e-6, ms: 1e-3, s: 1 });
const inLongerUnits = inUnits({ min: 60, h: 3600, d: 86_400 });
export const duration = (seconds) => (seconds < 180 ? inSeconds : inLongerUnits)(seconds);
export const bytes = inUnits({ B: 1, kB: 1e3, MB: 1e6, GB: 1e9 });
export const energy = inUnits({ nJ: 1e-6, µJ: 1e-3, mJ: 1, J: 1e3, kJ: 1e6 });

/** The time of day, or the date too if it is not today. */
export function clock(at) {
  const date = new Date(at * 1000);
  return (date.toDateString() === new Date().toDateString() ? TIME : DAY).format(date);
}

export function ago(at, now) {
  const seconds = now - at;
  if (seconds < 10) return "just now";
  if (seconds < 60) return `${10 * Math.floor(seconds / 10)} s ago`;
  return seconds < 3600 ? `${Math.floor(seconds / 60)} min ago` : clock(at);
}

function inUnits(sizes) {
  const units = Object.entries(sizes);
  return (value) => {
    const [unit, size] = units.findLast(([, size]) => value >= size) ?? units[0];
    return `${short(value / size)}\u00a0${unit}`;
  };
}
