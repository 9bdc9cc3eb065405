import { revision, showSignIn } from "../state/session";
import { parseJson } from "./json";
import { withQuery } from "./paths";
import { authorization, forgetTokens } from "./token";

const READ_TIMEOUT_MS = 10_000;

export class ApiError extends Error {
  constructor(
    /** 0 if no answer came. */
    readonly status: number,
    reason: string,
    /** It was refused because its object is no longer at the revision that it named. */
    readonly outdated = false,
  ) {
    super(reason);
  }

  /** Whether the same request may succeed later. */
  get passing(): boolean {
    return this.status === 0 || this.status >= 500;
  }
}

export interface Answer<Data> {
  data: Data;
  /** The node is out of touch with the majority. */
  cutOff: boolean;
  missingNodes: string[];
  /** Lets a change apply only to the object as it was read. */
  revision?: string;
}

function errorOf(response: Response, text: string): ApiError {
  const fromBroker = response.headers.get("content-type") === "application/json";
  const { error, reason } = fromBroker ? (JSON.parse(text) as Record<string, string>) : {};
  // The other spelling means that a signed-in user lacks a right.
  if (error === "not_authorized") {
    forgetTokens();
    showSignIn();
  }
  return new ApiError(response.status, reason ?? `The server answered ${response.status}.`, error === "outdated");
}

function dataOf(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    throw new ApiError(502, "The answer is not the broker’s. A proxy may want you to sign in again.");
  }
}

async function send(target: string, init: RequestInit): Promise<{ text: string; headers: Headers }> {
  // A browser would resolve these, even encoded, and so act on another object.
  if (/\/\.\.?(\/|\?|$)/.test(target.split("?")[0] ?? "")) {
    throw new ApiError(400, "A browser cannot put the name “.” or “..” in a URL. Use the command line for it.");
  }
  let response: Response;
  let text: string;
  try {
    const headers = {
      "X-Requested-With": "quorate-console",
      "Content-Type": "application/json",
      ...(await authorization()),
    };
    response = await fetch(`api/${target}`, { ...init, headers });
    text = await response.text();
  } catch {
    throw new ApiError(0, "This node does not answer.");
  }
  if (!response.ok) throw errorOf(response, text);
  return { text, headers: response.headers };
}

/** A request that changes nothing. With a body it is a POST. */
export async function read<Data>(target: string, body?: string): Promise<Answer<Data>> {
  const method = body === undefined ? "GET" : "POST";
  const { text, headers } = await send(target, { method, body, signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
  return {
    data: dataOf(text) as Data,
    cutOff: headers.has("X-Quorate-Stale"),
    missingNodes: headers.get("X-Quorate-Missing-Nodes")?.split(/, */) ?? [],
    revision: headers.get("X-Quorate-Revision") ?? undefined,
  };
}

export async function download(target: string): Promise<string> {
  const { text } = await send(target, {});
  dataOf(text);
  return text;
}

/** A change that leaves the page's data as it is. A file is sent unread. */
export async function submit<Data>(method: "PUT" | "POST" | "DELETE", target: string, body?: object): Promise<Data> {
  const { text } = await send(target, { method, body: body instanceof Blob ? body : JSON.stringify(body) });
  return (text ? dataOf(text) : undefined) as Data;
}

export function reloadAll(): void {
  revision.set(revision.get() + 1);
}

/** A change, after which the page reads its data again. */
export async function change<Data>(method: "PUT" | "POST" | "DELETE", target: string, body?: object): Promise<Data> {
  try {
    return await submit<Data>(method, target, body);
  } catch (error) {
    if (!(error instanceof ApiError) || (error.status !== 0 && error.status !== 504)) throw error;
    throw new ApiError(error.status, "No answer came, so this may or may not have been done.");
  } finally {
    reloadAll();
  }
}

/** Adds a user, a virtual host, a permission or a policy, and refuses to replace one. */
export async function create(target: string, body: object): Promise<void> {
  try {
    await change("PUT", withQuery(target, { "if-revision": "none" }), body);
  } catch (error) {
    if (!(error instanceof ApiError && error.outdated)) throw error;
    throw new ApiError(error.status, "That one exists already, and was left as it is. Use its Edit to change it.");
  }
}

/** Saves an edit of one of those, unless it has changed since it was `old`. */
export async function replace(target: string, body: object, old: Answer<unknown>): Promise<void> {
  try {
    await change("PUT", withQuery(target, { "if-revision": old.revision }), body);
  } catch (error) {
    if (!(error instanceof ApiError && error.outdated)) throw error;
    throw new ApiError(error.status, `Not saved: ${error.message}. Close this form to see how things are now.`);
  }
}

/** Adds a queue or an exchange. A PUT never changes one, but would not say that it was there. */
export async function declare(target: string, body: object): Promise<void> {
  try {
    await read(target);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return change("PUT", target, body);
    throw error;
  }
  throw new ApiError(409, "That one exists already.");
}

/** Has the browser save a file. */
export function saveAs(name: string, parts: string[]): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "application/json" }));
  link.download = name;
  link.click();
  URL.revokeObjectURL(link.href);
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
