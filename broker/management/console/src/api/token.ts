// The access token of a user who has signed in at the identity provider. It lasts as long as the tab.

const STORAGE_KEY = "quorate-token";
const RENEWAL_MARGIN_MS = 30_000;

export interface Tokens {
  access_token: string;
  refresh_token?: string;
  expires_in?: number;
}

interface Kept extends Tokens {
  renewAt: number | null;
}

let renewal: Promise<void> | undefined;

function kept(): Kept | null {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null") as Kept | null;
}

export function keepTokens(tokens: Tokens): void {
  const life = (tokens.expires_in ?? 0) * 1000;
  const renewAt = life > 0 ? Date.now() + Math.max(life / 2, life - RENEWAL_MARGIN_MS) : null;
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ refresh_token: kept()?.refresh_token, ...tokens, renewAt }));
}

/** Returns whether there were any. */
export function forgetTokens(): boolean {
  const had = kept() !== null;
  sessionStorage.removeItem(STORAGE_KEY);
  return had;
}

async function renew(refreshToken: string): Promise<void> {
  const response = await fetch("api/auth/token", {
    method: "POST",
    body: JSON.stringify({ refresh_token: refreshToken }),
  });
  const tokens = kept();
  // The user may have signed out meanwhile.
  if (tokens && response.ok) keepTokens((await response.json()) as Tokens);
  else if (tokens && response.status === 400) keepTokens({ access_token: tokens.access_token });
}

/** For a request. It is empty without a token. */
export async function authorization(): Promise<Record<string, string>> {
  const { refresh_token: refreshToken, renewAt } = kept() ?? {};
  if (refreshToken && renewAt && renewAt <= Date.now()) {
    // A provider may take each refresh token only once.
    renewal ??= renew(refreshToken).finally(() => (renewal = undefined));
    await renewal;
  }
  const token = kept()?.access_token;
  return token ? { Authorization: `Bearer ${token}` } : {};
}
