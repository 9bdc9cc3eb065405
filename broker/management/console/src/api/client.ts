import { revision, signedInUser } from "../state/session";
import { parseJson } from "./json";

const READ_TIMEOUT_MS = 10_000;

export class ApiError extends Error {
  constructor(
    /** 0 if no answer came. */
    readonly status: number,
    reason: string,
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
}

function errorOf(response: Response, text: string): ApiError {
  const fromBroker = response.headers.get("content-type") === "application/json";
  const { error, reason } = fromBroker ? (JSON.parse(text) as Record<string, string>) : {};
  // The other spelling means that a signed-in user lacks a right.
  if (error === "not_authorized") signedInUser.set(null);
  return new ApiError(response.status, reason ?? `The server answered ${response.status}.`);
}

async function send(target: string, init: RequestInit): Promise<{ text: string; headers: Headers }> {
  // A browser would resolve these, even encoded, and so act on another object.
  if (/\/\.\.?(\/|\?|$)/.test(target.split("?")[0] ?? "")) {
    throw new ApiError(400, "A browser cannot put the name “.” or “..” in a URL. Use the command line for it.");
  }
  let response: Response;
  let text: string;
  try {
    const headers = { "X-Requested-With": "quorate-console", "Content-Type": "application/json" };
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
    data: parseJson(text) as Data,
    cutOff: headers.has("X-Quorate-Stale"),
    missingNodes: headers.get("X-Quorate-Missing-Nodes")?.split(/, */) ?? [],
  };
}

export async function download(target: string): Promise<string> {
  return (await send(target, {})).text;
}

/** A change that leaves the page's data as it is. A file is sent unread. */
export async function submit<Data>(method: "PUT" | "POST" | "DELETE", target: string, body?: object): Promise<Data> {
  const { text } = await send(target, { method, body: body instanceof Blob ? body : JSON.stringify(body) });
  return (text ? parseJson(text) : undefined) as Data;
}

export function reloadAll(): void {
  revision.set(revision.get() + 1);
}

/** A change, after which the page reads its data again. */
export async function change<Data>(method: "PUT" | "POST" | "DELETE", target: string, body?: object): Promise<Data> {
  const data = await submit<Data>(method, target, body);
  reloadAll();
  return data;
}

/** A PUT that refuses to replace what is there. */
export async function create(target: string, body: object): Promise<void> {
  try {
    await read(target);
  } catch (error) {
    if (error instanceof ApiError && error.status === 404) return change("PUT", target, body);
    throw error;
  }
  throw new ApiError(409, "That one exists already.");
}

export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
