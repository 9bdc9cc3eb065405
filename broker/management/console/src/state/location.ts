// The view is named by the URL's fragment, so the console also works below a proxy's prefix.

import { type Query, withQuery } from "../api/paths";
import { Store, useStore } from "./store";

export interface Place {
  /** Still percent-encoded. */
  path: string;
  query: Record<string, string | undefined>;
}

function currentPlace(): Place {
  const [path = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, query: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export const place = new Store(currentPlace());
addEventListener("hashchange", () => place.set(currentPlace()));

export function useQuery(): Place["query"] {
  return useStore(place).query;
}

/** The virtual host that lists are limited to; empty for all. */
export function useScope(): string {
  return useQuery().vhost ?? "";
}

/** A link to a view. It keeps the chosen virtual host. */
export function href(path: string, query: Query = {}): string {
  return withQuery(`#/${path}`, { vhost: place.get().query.vhost, ...query });
}

export function go(path: string, query: Query = {}): void {
  location.hash = href(path, query);
  place.set(currentPlace());
}

/** Changes parameters of this view without adding to the browser's history. */
export function amendQuery(changes: Query): void {
  const { path, query } = place.get();
  history.replaceState(null, "", href(path, { ...query, ...changes }));
  place.set(currentPlace());
}
