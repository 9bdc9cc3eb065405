import type { User } from "../api/types";
import { Store } from "./store";

/** Undefined until the node has said whether the browser's cookie is good. */
export const signedInUser = new Store<User | null | undefined>(undefined);

/** The view has a report that cannot be had again, of a change that ends the login. */
export const viewOutlastsLogin = new Store(false);

/** The broker has refused the login. */
export function showSignIn(): void {
  if (!viewOutlastsLogin.get()) signedInUser.set(null);
}

/** Rises with each change that this page makes. */
export const revision = new Store(0);

export type Role = "management" | "policymaker" | "monitoring" | "administrator";

/** Only decides what to offer. The broker checks every request. */
export function hasRole(role: Role): boolean {
  const tags = signedInUser.get()?.tags ?? [];
  return role === "management" || tags.includes(role) || tags.includes("administrator");
}
