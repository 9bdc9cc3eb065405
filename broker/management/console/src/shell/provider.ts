import { submit } from "../api/client";
import { keepTokens, type Tokens } from "../api/token";

// The way to the identity provider and back.

const STORAGE_KEY = "quorate-sign-on";

interface Departure {
  url: string;
  state: string;
  verifier: string;
  /** The view that was asked for. */
  hash: string;
}

function ownAddress(): string {
  return location.origin + location.pathname;
}

export async function goToProvider(): Promise<void> {
  const departure = await submit<Departure>("POST", "auth/begin", { redirect_uri: ownAddress() });
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ ...departure, hash: location.hash }));
  location.assign(departure.url);
}

/** If the page has come back from there, gets a token or throws why not. Returns whether it has. */
export async function finishSignOn(): Promise<boolean> {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return false;
  const departure = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null") as Departure | null;
  sessionStorage.removeItem(STORAGE_KEY);
  history.replaceState(null, "", ownAddress() + (departure?.hash ?? ""));
  dispatchEvent(new Event("hashchange"));
  // Another site could otherwise sign this browser in as someone else.
  if (departure?.state !== answer.get("state")) throw new Error("That sign-in did not begin in this tab. Try again.");
  const code = answer.get("code");
  if (!code) throw new Error(`The identity provider says: ${answer.get("error_description") ?? answer.get("error")}`);
  keepTokens(
    await submit<Tokens>("POST", "auth/token", { code, verifier: departure.verifier, redirect_uri: ownAddress() }),
  );
  return true;
}
