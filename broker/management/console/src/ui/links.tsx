import type { VNode } from "preact";
import { exchangePath, path, queuePath } from "../api/paths";
import type { Resource } from "../api/types";
import { exchangeLabel, nameText } from "../format";
import { href } from "../state/location";

export function QueueLink({ vhost, name }: Resource): VNode {
  return <a href={href(queuePath({ vhost, name }))}>{nameText(name)}</a>;
}

export function ExchangeLink({ vhost, name }: Resource): VNode {
  return <a href={href(exchangePath({ vhost, name }))}>{exchangeLabel(name)}</a>;
}

export function ConnectionLink({ name, label = name }: { name: string; label?: string }): VNode {
  return <a href={href(path`connections/${name}`)}>{nameText(label)}</a>;
}
