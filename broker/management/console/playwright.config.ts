import { defineConfig } from "@playwright/test";
import { execFileSync } from "node:child_process";

export default defineConfig({
  testDir: "tests",
  outputDir: "../../../build/console-tests",
  forbidOnly: true,
  fullyParallel: true,
  // Each worker has a cluster of its own.
  workers: Math.min(2, Number(process.env.JOBS ?? 2)),
  reporter: "list",
  // Only a failing test waits this long.
  timeout: 120_000,
  expect: { timeout: 30_000 },
  use: {
    actionTimeout: 30_000,
    viewport: { width: 1360, height: 860 },
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
      args: ["--disable-gpu", "--disable-quic"],
    },
  },
  projects: [
    { name: "tests", testMatch: "*.spec.ts" },
    { name: "screenshots", testMatch: "screenshots.ts", timeout: 0 },
    { name: "scale", testMatch: "scale.ts", timeout: 0 },
  ],
});
