import type { Resource } from "./types";

export type Query = Record<string, string | number | boolean | undefined>;

/** A template tag that makes each value one segment of a path. */
export function path(parts: TemplateStringsArray, ...names: string[]): string {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/** Adds the parameters that have a value. */
export function withQuery(target: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  if (given.length === 0) return target;
  const encoded = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `${target}${target.includes("?") ? "&" : "?"}${encoded.toString()}`;
}

/** A list of one virtual host, or of all if `vhost` is empty. */
export function listPath(list: string, vhost: string): string {
  return vhost ? list + path`/${vhost}` : list;
}

export function exchangeSegment(name: string): string {
  return name || "amq.default";
}

// An object has the same path in the API and in the console's own URLs.

export function queuePath({ vhost, name }: Resource): string {
  return path`queues/${vhost}/${name}`;
}

export function exchangePath({ vhost, name }: Resource): string {
  return path`exchanges/${vhost}/${exchangeSegment(name)}`;
}

/** Only the API has this one. In the console, a stream is among the queues. */
export function streamPath({ vhost, name }: Resource): string {
  return path`stream/${vhost}/${name}`;
}
