import process from "node:process";
import { URL } from "node:url";

import rabbit from "rabbitmq-stream-js-client";

export const { Offset } = rabbit;

export function connect() {
  const url = new URL(process.env.STREAM_URL ?? "rabbitmq-stream://localhost:5552");
  return rabbit.connect({
    hostname: url.hostname,
    port: Number(url.port || 5552),
    username: decodeURIComponent(url.username || "guest"),
    password: decodeURIComponent(url.password || "guest"),
    vhost: decodeURIComponent(url.pathname.slice(1) || "/"),
    // Redials the URL until it reaches the node that it wants, instead of dialling that node's advertised address.
    addressResolver: { enabled: url.searchParams.has("resolver") },
  });
}

// Returns a function that calls `send` and waits for the confirm of what it sent. Use it for one message at a time.
export function confirming(publisher) {
  let settle;
  publisher.on("publish_confirm", (code) => settle(code));
  return async (send) => {
    const answer = new Promise((resolve) => (settle = resolve));
    await send();
    const code = await answer;
    if (code) throw new Error(`the broker refused a message with code ${code}`);
  };
}

export async function storedOffset(client, reference, stream) {
  try {
    return await client.queryOffset({ reference, stream });
  } catch (error) {
    if (error.message.endsWith("code 19")) return undefined; // none is stored
    throw error;
  }
}

// Of the consumers with one name, only one is active. It starts after the offset that the last one stored.
export function takingTurns(client, name, stream) {
  return {
    stream,
    consumerRef: name,
    singleActive: true,
    offset: Offset.first(),
    consumerUpdateListener: async () => {
      const stored = await storedOffset(client, name, stream);
      return stored === undefined ? Offset.first() : Offset.offset(stored + 1n);
    },
  };
}
