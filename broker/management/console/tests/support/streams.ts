// Enough of the stream protocol to give the console something to show.

import { once } from "node:events";
import { connect, type Socket } from "node:net";
import type { BrokerNode } from "./cluster";

const KEYS = {
  declarePublisher: 1,
  publish: 2,
  subscribe: 7,
  credit: 9,
  peerProperties: 17,
  authenticate: 19,
  tune: 20,
  open: 21,
};
const RESPONSE = 0x8000;
const OK = 1;
const FROM_OFFSET = 4;
const AMQP_10_DATA = Buffer.from([0x00, 0x53, 0x75, 0xb0]);

function integer(bytes: number, value: number): Buffer {
  const all = Buffer.alloc(8);
  all.writeBigUInt64BE(BigInt(value));
  return all.subarray(8 - bytes);
}

function sized(bytes: number, ...parts: Buffer[]): Buffer {
  const contents = Buffer.concat(parts);
  return Buffer.concat([integer(bytes, contents.length), contents]);
}

function text(value: string): Buffer {
  return sized(2, Buffer.from(value));
}

/** It has at most one publisher and one subscription, and discards what is delivered. */
export class StreamClient {
  private readonly closed: Promise<unknown>;
  private input = Buffer.alloc(0);
  private published = 0;
  private onResponse?: (code: number) => void;

  private constructor(private readonly socket: Socket) {
    this.closed = new Promise((resolve) => socket.on("close", resolve));
    socket.on("error", () => undefined);
    socket.on("data", (data) => this.take(data));
  }

  static async connect(node: BrokerNode, vhost: string, name: string): Promise<StreamClient> {
    const client = new StreamClient(connect(node.streamPort, "127.0.0.1"));
    await once(client.socket, "connect");
    await client.ask("peerProperties", integer(4, 1), text("connection_name"), text(name));
    await client.ask("authenticate", text("PLAIN"), sized(4, Buffer.from("\0guest\0guest")));
    client.send("tune", integer(4, 1 << 20), integer(4, 0));
    await client.ask("open", text(vhost));
    return client;
  }

  declarePublisher(stream: string, name: string): Promise<void> {
    return this.ask("declarePublisher", integer(1, 0), text(name), text(stream));
  }

  publish(bodies: string[]): void {
    const entries = bodies.flatMap((body) => [
      integer(8, ++this.published),
      sized(4, AMQP_10_DATA, sized(4, Buffer.from(body))),
    ]);
    this.send("publish", integer(1, 0), integer(4, bodies.length), ...entries);
  }

  /** It gets nothing until it grants credit. */
  subscribe(stream: string, offset: number): Promise<void> {
    const start = [integer(2, FROM_OFFSET), integer(8, offset)];
    return this.ask("subscribe", integer(1, 0), text(stream), ...start, integer(2, 0));
  }

  grant(chunks: number): void {
    this.send("credit", integer(1, 0), integer(2, chunks));
  }

  close(): void {
    this.socket.destroy();
  }

  private send(key: keyof typeof KEYS, ...fields: Buffer[]): void {
    this.socket.write(sized(4, integer(2, KEYS[key]), integer(2, 1), ...fields));
  }

  private async ask(key: keyof typeof KEYS, ...fields: Buffer[]): Promise<void> {
    const response = new Promise<number>((resolve) => (this.onResponse = resolve));
    this.send(key, integer(4, 1), ...fields);
    const code = await Promise.race([response, this.closed.then(() => "closed")]);
    if (code !== OK) throw new Error(`${key}: ${code}`);
  }

  private take(data: Buffer): void {
    this.input = Buffer.concat([this.input, data]);
    while (this.input.length >= 4 && this.input.length >= 4 + this.input.readUInt32BE()) {
      if (this.input.readUInt16BE(4) & RESPONSE) this.onResponse?.(this.input.readUInt16BE(12));
      this.input = this.input.subarray(4 + this.input.readUInt32BE());
    }
  }
}
