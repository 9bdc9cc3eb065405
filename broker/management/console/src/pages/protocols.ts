import type { Protocol } from "../api/types";

/** As people write it: "MQTT 3.1.1" for the API's "MQTT 3-1-1". Nothing for AMQP 0-9-1, which is the usual one. */
export function protocolLabel(protocol: Protocol): string | false {
  return protocol !== "AMQP 0-9-1" && protocol.replaceAll("-", ".");
}

export function hasChannels(protocol: Protocol): boolean {
  return protocol === "AMQP 0-9-1" || protocol.includes("STOMP");
}
