import { ApiError, read, submit } from "../api/client";
import { queuePath, withQuery } from "../api/paths";
import type { Outcome, ReplayPlan, Resource, Step } from "../api/types";

// Enough to outlast an election.
const ATTEMPTS = 10;
const PAUSE_MS = 1000;

const ROUTES: Record<Outcome, string> = {
  replayed: "replay",
  moved: "messages/move",
  copied: "messages/copy",
  deleted: "messages/delete",
  saved: "messages/save",
};

/** Something that the broker does to many messages, in steps. */
export interface Job {
  queue: Resource;
  outcome: Outcome;
  /** They go with each step. */
  terms: { to?: string; trust_headers?: boolean };
}

export interface Progress {
  done: number;
  skipped: number;
  remaining: number;
  /** Which messages the next step is about. Null after the last. */
  next: object | null;
  /** How many went to each queue. */
  targets: ReadonlyMap<string, number>;
  /** How many were skipped for each reason. */
  problems: ReadonlyMap<string, number>;
  /** Of a file, from the last step. */
  lines: string[];
}

/** Fixes which messages a job is about: `ids`, or all that are ready now. No step then reaches any other. */
export async function planJob(queue: Resource, ids?: string[]): Promise<ReplayPlan> {
  return (await read<ReplayPlan>(withQuery(`${queuePath(queue)}/replay`, { ids: ids?.join(",") }))).data;
}

export function noProgress(remaining: number, next: object): Progress {
  return { done: 0, skipped: 0, remaining, next, targets: new Map(), problems: new Map(), lines: [] };
}

function tally(before: ReadonlyMap<string, number>, more: [string, number][]): Map<string, number> {
  const sums = new Map(before);
  for (const [key, amount] of more) sums.set(key, (sums.get(key) ?? 0) + amount);
  return sums;
}

async function requestStep({ queue, outcome, terms }: Job, next: object, stop: AbortSignal): Promise<Step> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await submit<Step>("POST", `${queuePath(queue)}/${ROUTES[outcome]}`, { ...terms, ...next });
    } catch (error) {
      // Only a copy could be made twice.
      if (!(error instanceof ApiError && error.passing) || attempt === ATTEMPTS || outcome === "copied") throw error;
      await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
      if (stop.aborted) throw error;
    }
  }
}

/** Goes on from where `progress` ended, and yields after each step. */
export async function* runJob(job: Job, progress: Progress, stop: AbortSignal): AsyncGenerator<Progress> {
  while (progress.next !== null && !stop.aborted) {
    const step = await requestStep(job, progress.next, stop);
    const { cursor, remaining, skipped = 0, targets = [], problems = [], messages = [] } = step;
    progress = {
      done: progress.done + (step[job.outcome] ?? 0),
      skipped: progress.skipped + skipped,
      remaining,
      next: cursor === null ? null : { cursor },
      targets: tally(
        progress.targets,
        targets.map((target) => [target.queue, target[job.outcome] ?? 0]),
      ),
      problems: tally(
        progress.problems,
        problems.map((problem) => [problem.reason, problem.count]),
      ),
      lines: messages.map((message) => `${JSON.stringify(message)}\n`),
    };
    yield progress;
  }
}
