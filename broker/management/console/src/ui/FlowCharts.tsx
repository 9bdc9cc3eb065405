import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Depths, Details, Traffic } from "../api/types";
import { count, rate } from "../format";
import { Chart, type Series } from "./Chart";

const HISTORY_SECONDS = 600;
const STEP_SECONDS = 5;

/** Asks the API for past samples. */
export const DEPTH_QUERY = { lengths_age: HISTORY_SECONDS, lengths_incr: STEP_SECONDS };
export const HISTORY_QUERY = {
  ...DEPTH_QUERY,
  msg_rates_age: HISTORY_SECONDS,
  msg_rates_incr: STEP_SECONDS,
};

const DEPTHS = [
  { label: "Ready", color: "blue", member: "messages_ready" },
  { label: "Unacknowledged", color: "amber", member: "messages_unacknowledged" },
] as const;

const RATES = [
  { label: "Published", color: "teal", member: "publish_details" },
  { label: "Delivered", color: "violet", member: "deliver_get_details" },
  { label: "Acknowledged", color: "amber", member: "ack_details", dashed: true },
  { label: "Redelivered", color: "rose", member: "redeliver_details" },
] as const;

interface Flow {
  depths: Depths;
  traffic: Traffic | undefined;
}

// A stream keeps no account of deliveries: each node serves its own consumers.
const STREAM_DEPTHS = [{ ...DEPTHS[0], label: "Stored" }];
const STREAM_RATES = [RATES[0]];

type Points = Series["points"];

interface ChartsProps extends Flow {
  note?: string;
  isStream?: boolean;
  depthPoints: (member: (typeof DEPTHS)[number]["member"]) => Points;
  ratePoints: (member: (typeof RATES)[number]["member"]) => Points;
}

function Charts({ depths, traffic, note, isStream, depthPoints, ratePoints }: ChartsProps): VNode {
  const rates = (isStream ? STREAM_RATES : RATES).map((line) => ({
    ...line,
    points: ratePoints(line.member),
    latest: traffic?.[line.member]?.rate,
  }));
  const queued = (isStream ? STREAM_DEPTHS : DEPTHS).map((line) => ({
    ...line,
    points: depthPoints(line.member),
    latest: depths[line.member],
  }));
  return (
    <div class="halves">
      <Chart title="Message rates" series={rates} note={note} format={rate} />
      <Chart title={isStream ? "Stored messages" : "Queued messages"} series={queued} format={count} />
    </div>
  );
}

function levelsOf(details: Details | undefined): Points {
  return new Map(details?.samples?.map(({ timestamp, sample }) => [timestamp, sample]));
}

function slopesOf(details: Details | undefined): Points {
  const points: Points = new Map();
  details?.samples?.forEach(({ timestamp, sample }, position, samples) => {
    const earlier = samples[position + 1];
    // A total falls when a virtual host goes or a node restarts, which is no rate.
    if (earlier && sample >= earlier.sample)
      points.set(timestamp, ((sample - earlier.sample) * 1000) / (timestamp - earlier.timestamp));
  });
  return points;
}

/** Charts the samples of an answer to HISTORY_QUERY. */
export function HistoryCharts(flow: Flow): VNode {
  return (
    <Charts
      {...flow}

      depthPoints={(member) => levelsOf(flow.depths[`${member}_details`])}
      ratePoints={(member) => slopesOf(flow.traffic?.[member])}
    />
  );
}

/** Charts a queue: the depths of an answer to DEPTH_QUERY, and the rates that the page has seen. */
export function WatchedCharts({ depths, traffic, isStream }: Flow & { isStream: boolean }): VNode {
  const [seen, setSeen] = useState<(Flow & { at: number })[]>([]);
  useEffect(() => {
    const at = Date.now();
    setSeen((old) => [...old.filter((flow) => flow.at > at - HISTORY_SECONDS * 1000), { at, depths, traffic }]);
  }, [depths, traffic]);
  const pointsOf = (pick: (flow: Flow) => number | undefined): Points =>
    new Map(
      seen.flatMap((flow) => {
        const value = pick(flow);
        return value === undefined ? [] : [[flow.at, value]];
      }),
    );
  return (
    <Charts
      note="Since this page opened"
      isStream={isStream}
      depths={depths}
      traffic={traffic}

      depthPoints={(member) =>
        new Map([
          ...levelsOf(depths[`${member}_details`]),
          ...pointsOf((flow) => (flow === seen.at(-1) ? flow.depths[member] : undefined)),
        ])
      }
      ratePoints={(member) => pointsOf((flow) => flow.traffic?.[member]?.rate)}
    />
  );
}
