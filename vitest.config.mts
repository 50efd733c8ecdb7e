import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    projects: ['unit', 'server', 'package', 'chaos'].map((name) => ({
      extends: true,
      test: { name, include: [`test/${name}/**/*.spec.ts`] },
    })),
    // Each file starts servers and replicas of its own; side by side they would starve each other's heartbeats.
    fileParallelism: false,
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    // Tests load the built package as users do, so that it can fork its child process.
    server: { deps: { external: [/\/dist\//] } },
  },
});
