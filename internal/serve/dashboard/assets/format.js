// Formats numbers and times for display. An unknown value is shown as a dash.

const known = (format) => (value) => (value == null || Number.isNaN(value) ? "–" : format(value));
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const two = (n) => String(n).padStart(2, "0");

export const count = known((n) => whole.format(n));
export const compact = known((n) => (n >= 1e4 || n < 10 ? short.format(n) : whole.format(n)));
export const rate = known((n) => compact(Math.round(10 * n) / 10));
export const percent = known((share) => `${(100 * share).toFixed(share === 0 || share === 1 ? 0 : 1)}%`);
export const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text.replace(/\.?$/, "."));

export const seconds = known((s) => {
  if (s < 10) return `${+s.toFixed(1)} s`;
  if (s < 120) return `${Math.round(s)} s`;
  if (s < 7200) return `${Math.round(s / 60)} min`;
  return s < 172800 ? `${Math.round(s / 3600)} h` : `${count(s / 86400)} days`;
});

// length formats a length of time in its two largest units, such as 2 h 28 min.
export const length = known((ms) => {
  const s = Math.floor(ms / 1000), m = Math.floor(s / 60);
  if (s < 60) return seconds(ms / 1000);
  return m < 60 ? `${m} min ${s % 60} s` : `${count(Math.floor(m / 60))} h ${m % 60} min`;
});

export const ago = known((time) => `${seconds(Math.max(0, Math.round((Date.now() - new Date(time)) / 1000)))} ago`);

// position formats a playback position, such as 1:02:03.
export const position = known((ms) => {
  const s = Math.floor(ms / 1000), m = Math.floor(s / 60);
  return m < 60 ? `${m}:${two(s % 60)}` : `${Math.floor(m / 60)}:${two(m % 60)}:${two(s % 60)}`;
});

export const bytes = known((n) => {
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${(n / 1024 ** unit).toFixed(unit && 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
});

export const clock = (ts) => new Date(ts).toLocaleTimeString("en-GB", { hour: "2-digit", minute: "2-digit" });
export const instant = (ts) => new Date(ts).toLocaleTimeString("en-GB");
export const day = (ts) => new Date(ts).toLocaleDateString("en-GB", { day: "numeric", month: "short" });
export const exactly = (ts) => new Date(ts).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
export const moment = (ts) => new Date(ts).toLocaleString("en-GB", { day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
