import { execFileSync } from 'node:child_process';
import { expect, it } from 'vitest';

/** The lease clock of a process that starts at this time since the boot, in seconds. */
function leaseClockAt(time: number, uptime: number) {
  const program = `
    process.hrtime = () => [${Math.floor(time)}, ${(time % 1) * 1e9}];
    require('node:os').uptime = () => ${uptime};
    console.log(require('./dist/zookeeper/clock').leaseNow());`;
  return Number(execFileSync(process.execPath, ['-e', program], { env: { NO_COLOR: '1' } }));
}

it('gives processes one lease clock where the uptime comes in whole seconds', () => {
  expect([leaseClockAt(100.125, 100), leaseClockAt(100.875, 100)]).toEqual([100_125, 100_875]);
});
