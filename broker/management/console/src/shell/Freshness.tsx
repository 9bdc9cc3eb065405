import type { VNode } from "preact";
import { reloadAll } from "../api/client";
import { clockTime } from "../format";
import { liveReadings, paused } from "../state/reading";
import { useStore } from "../state/store";
import { Notice } from "../ui/layout";

interface Freshness {
  /** When the oldest data on the page arrived. */
  since?: string;
  failure?: string;
  cutOff: boolean;
  missingNodes: string[];
}

function useFreshness(): Freshness {
  const readings = [...useStore(liveReadings).values()];
  const times = readings.flatMap(({ at }) => at ?? []);
  return {
    since: times.length > 0 ? clockTime(Math.min(...times)) : undefined,
    failure: readings.find(({ error }) => error?.passing)?.error?.message,
    cutOff: readings.some(({ cutOff }) => cutOff),
    missingNodes: [...new Set(readings.flatMap(({ missingNodes }) => missingNodes ?? []))].sort(),
  };
}

export function LiveSwitch(): VNode | null {
  const { since, failure, cutOff } = useFreshness();
  const isPaused = useStore(paused);
  if (!since && !failure) return null;
  const [tone, label] = failure || cutOff ? ["bad", "Stale"] : isPaused ? ["warning", "Paused"] : ["good", "Live"];
  return (
    <button
      class={`quiet live ${tone}`}
      title={isPaused ? "Resume updates" : "Pause updates"}
      aria-pressed={isPaused}
      onClick={() => paused.set(!isPaused)}
    >
      {label}
      {since && <span class="muted minor">{since}</span>}
    </button>
  );
}

/** Says when the page may not show what is true now. */
export function StaleNotice(): VNode | null {
  const { since, failure, cutOff, missingNodes } = useFreshness();
  if (failure) {
    return (
      <Notice tone="bad">
        <strong>{since ? `This page is stale: it shows what was true at ${since}.` : "This page has no data."}</strong>{" "}
        {failure} Any other node serves the same console.{" "}
        <button class="link" onClick={reloadAll}>
          Try now
        </button>
      </Notice>
    );
  }
  if (cutOff) {
    return (
      <Notice tone="bad">
        <strong>This node is cut off from the majority.</strong> It shows its last copy of the catalog, which may be
        stale, and refuses changes.
      </Notice>
    );
  }
  if (missingNodes.length === 0) return null;
  return (
    <Notice tone="warning">
      <strong>No answer from {missingNodes.join(", ")}.</strong> Connections and non-durable queues there are not
      counted.
    </Notice>
  );
}
