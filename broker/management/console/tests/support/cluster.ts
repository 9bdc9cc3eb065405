import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

const LAUNCHER = fileURLToPath(new URL("../../../../../cluster-tests/cluster.py", import.meta.url));
const GUEST = `Basic ${btoa("guest:guest")}`;

export interface BrokerNode {
  http: string;
  /** Without a virtual host. */
  amqp: string;
  streamPort: number;
  webMqtt: string;
  webStomp: string;
  kill(): void;
}

/** The first of 100. Those from 31 to 34 are for a test's own servers. */
export function portOf(slot: number): number {
  return Number(process.env.BASE_PORT ?? 7100) + slot * 100;
}

/** Three real nodes on loopback. */
export class Cluster {
  private constructor(
    private readonly launcher: ChildProcess,
    readonly nodes: [BrokerNode, BrokerNode, BrokerNode],
  ) {}

  /** Clusters that run at the same time need different slots. With `settings`, as variables, it has one node. */
  static async start(slot: number, settings?: Record<string, string>): Promise<Cluster> {
    const port = portOf(slot);
    const command = [
      "/usr/bin/python3",
      LAUNCHER,
      "quorate",
      "--nodes",
      settings ? "1" : "3",
      "--base-port",
      String(port),
      "--protocols",
      "web-mqtt,web-stomp",
    ];
    const launcher = spawn("setpriv", ["--pdeathsig", "TERM", ...command], {
      stdio: ["ignore", "pipe", "inherit"],
      env: { ...process.env, ...settings },
    });
    const said: Record<string, string[]> = {};
    for await (const line of createInterface(launcher.stdout)) {
      const [, name = "", value = ""] = /^export (\w+)=(.*)/.exec(line) ?? [];
      said[name] = value.split(",");
      if (!said.BROKER_PIDS || !said.WEB_MQTT_ADDRESSES || !said.WEB_STOMP_ADDRESSES) continue;
      const node = (position: number): BrokerNode => ({
        http: said.HTTP_URLS![position]!,
        amqp: said.AMQP_URLS![position]!.replace(/%2F$/, ""),
        streamPort: Number(said.STREAM_ADDRESSES![position]!.split(":")[1]),
        webMqtt: `ws://${said.WEB_MQTT_ADDRESSES![position]!}/ws`,
        webStomp: `ws://${said.WEB_STOMP_ADDRESSES![position]!}/ws`,
        kill: () => process.kill(Number(said.BROKER_PIDS![position]), "SIGKILL"),
      });
      return new Cluster(launcher, settings ? [node(0), node(0), node(0)] : [node(0), node(1), node(2)]);
    }
    throw new Error("the cluster did not start");
  }

  async stop(): Promise<void> {
    this.launcher.kill();
    await once(this.launcher, "exit");
  }

  /** Asks the first node, as guest. */
  request(method: string, path: string, body?: unknown): Promise<Response> {
    const init = { method, headers: { authorization: GUEST }, body: JSON.stringify(body) };
    return fetch(`${this.nodes[0].http}/api/${path}`, init);
  }

  async api<Data = Record<string, unknown>>(method: string, path: string, body?: unknown): Promise<Data> {
    const response = await this.request(method, path, body);
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return JSON.parse(text || "{}") as Data;
  }

  async has(path: string): Promise<boolean> {
    const { status } = await this.request("GET", path);
    if (status !== 200 && status !== 404) throw new Error(`GET ${path}: ${status}`);
    return status === 200;
  }
}
