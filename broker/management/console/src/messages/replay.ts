import { ApiError, read, submit } from "../api/client";
import { queuePath, withQuery } from "../api/paths";
import type { ReplayPlan, ReplayStep, Resource } from "../api/types";

// Enough to outlast an election.
const ATTEMPTS = 10;
const PAUSE_MS = 1000;

export interface Progress {
  replayed: number;
  skipped: number;
  remaining: number;
  /** Null after the last step. */
  cursor: string | null;
  /** How many went to each queue. */
  targets: ReadonlyMap<string, number>;
  /** How many were skipped for each reason. */
  problems: ReadonlyMap<string, number>;
}

/** Fixes which messages a replay is about: `ids`, or all that are ready now. No step then reaches any other. */
export async function planReplay(queue: Resource, ids?: string[]): Promise<ReplayPlan> {
  return (await read<ReplayPlan>(withQuery(`${queuePath(queue)}/replay`, { ids: ids?.join(",") }))).data;
}

export function noProgress({ remaining, cursor }: ReplayPlan): Progress {
  return { replayed: 0, skipped: 0, remaining, cursor, targets: new Map(), problems: new Map() };
}

function tally(before: ReadonlyMap<string, number>, more: [string, number][]): Map<string, number> {
  const sums = new Map(before);
  for (const [key, amount] of more) sums.set(key, (sums.get(key) ?? 0) + amount);
  return sums;
}

async function requestStep(queue: Resource, body: object, stop: AbortSignal): Promise<ReplayStep> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await submit<ReplayStep>("POST", `${queuePath(queue)}/replay`, body);
    } catch (error) {
      if (!(error instanceof ApiError && error.passing) || attempt === ATTEMPTS) throw error;
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      if (stop.aborted) throw error;
    }
  }
}

/** Replays from where `progress` ended, and yields after each step. */
export async function* replay(queue: Resource, progress: Progress, stop: AbortSignal): AsyncGenerator<Progress> {
  while (progress.cursor !== null && !stop.aborted) {
    const step = await requestStep(queue, { cursor: progress.cursor }, stop);
    progress = {
      replayed: progress.replayed + step.replayed,
      skipped: progress.skipped + step.skipped,
      remaining: step.remaining,
      cursor: step.cursor,
      targets: tally(
        progress.targets,
        step.targets.map((target) => [target.queue, target.replayed]),
      ),
      problems: tally(
        progress.problems,
        step.problems.map((problem) => [problem.reason, problem.count]),
      ),
    };
    yield progress;
  }
}
