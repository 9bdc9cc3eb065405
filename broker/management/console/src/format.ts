export const ABSENT = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function count(value: number | undefined): string {
  return value === undefined ? ABSENT : whole.format(value);
}

export function shortCount(value: number): string {
  return compact.format(value);
}

export function plural(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function rate(value: number | undefined): string {
  return value === undefined ? ABSENT : `${(value < 100 ? tenths : whole).format(value)}/s`;
}

export function bytes(value: number | undefined): string {
  if (value === undefined) return ABSENT;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${tenths.format(value / 1024 ** power)} ${units[power]}`;
}

export function duration(milliseconds: number): string {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export function clockTime(milliseconds: number): string {
  return new Date(milliseconds).toLocaleTimeString("en-GB");
}

export function dateTime(milliseconds: number): string {
  return new Date(milliseconds).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });
}

/** With its date, unless that is today. */
export function recentTime(milliseconds: number): string {
  const isToday = new Date(milliseconds).toDateString() === new Date().toDateString();
  return isToday ? clockTime(milliseconds) : dateTime(milliseconds);
}

/** A value of an AMQP table, whatever its type. */
export function fieldText(value: unknown): string {
  return typeof value === "string" && value !== "" ? value : JSON.stringify(value);
}

/** Shows the spaces at its ends, by which it differs from another name. */
export function nameText(name: string): string {
  return name.replace(/^\s+|\s+$/g, (spaces) => "␣".repeat(spaces.length));
}

export function exchangeLabel(name: string): string {
  return nameText(name) || "(default)";
}
