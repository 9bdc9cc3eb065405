import { useEffect, useState } from "preact/hooks";
import { type Answer, ApiError, read, reasonOf } from "../api/client";
import { revision } from "./session";
import { Store, useStore } from "./store";

const INTERVAL_MS = 5000;
// A slow answer is asked for less often, so that an open page takes a bounded share of a node.
const REST_PER_WORK = 10;
const MAX_REST_MS = 30_000;

export interface Reading<Data> extends Partial<Answer<Data>> {
  /** When `data` arrived. */
  at?: number;
  /** Why the latest attempt failed. `data` is then older, or absent. */
  error?: ApiError;
  /** `data` still answers an earlier request. */
  pending?: boolean;
}

interface Options {
  intervalMs?: number;
  /** Read again only after a change or a failure. */
  once?: boolean;
  body?: string;
}

export const paused = new Store(false);

/** The live readings of the page, from which it tells how fresh it is. */
export const liveReadings = new Store<ReadonlyMap<object, Reading<unknown>>>(new Map());

function useRegistration(reading: Reading<unknown>, live: boolean): void {
  useEffect(() => {
    if (!live) return;
    liveReadings.set(new Map(liveReadings.get()).set(reading, reading));
    return () => liveReadings.set(new Map([...liveReadings.get()].filter(([key]) => key !== reading)));
  }, [reading, live]);
}

/** Reads `target` now, at intervals while the page is in view, and after each change. Null reads nothing. */
export function useReading<Data>(target: string | null, options: Options = {}): Reading<Data> {
  const { intervalMs = INTERVAL_MS, once = false, body } = options;
  const request = JSON.stringify([target, body]);
  const [state, setState] = useState<Reading<Data> & { request?: string }>({});
  const changes = useStore(revision);

  useEffect(() => {
    if (target === null) return;
    let wanted = true;
    let due = false;
    let timer: number | undefined;

    const attempt = async (): Promise<void> => {
      const started = Date.now();
      try {
        const answer = await read<Data>(target, body);
        if (wanted) setState({ ...answer, at: Date.now(), request });
        if (once) return;
      } catch (thrown) {
        const error = thrown instanceof ApiError ? thrown : new ApiError(500, reasonOf(thrown));
        if (wanted) setState((old) => ({ ...(error.passing && old.request === request ? old : {}), error, request }));
        if (once && !error.passing) return;
      }
      if (!wanted) return;
      const rest = Math.min(MAX_REST_MS, (Date.now() - started) * REST_PER_WORK);
      timer = window.setTimeout(
        () => {
          due = true;
          attemptIfDue();
        },
        Math.max(intervalMs, rest),
      );
    };
    const attemptIfDue = (): void => {
      if (!due || document.hidden || paused.get()) return;
      due = false;
      void attempt();
    };

    void attempt();
    const unsubscribe = paused.subscribe(attemptIfDue);
    document.addEventListener("visibilitychange", attemptIfDue);
    return () => {
      wanted = false;
      clearTimeout(timer);
      unsubscribe();
      document.removeEventListener("visibilitychange", attemptIfDue);
    };
  }, [target, body, request, intervalMs, once, changes]);

  useRegistration(state, !once && target !== null);
  return target === null ? {} : { ...state, pending: state.request !== request };
}
