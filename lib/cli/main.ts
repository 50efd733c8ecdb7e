#!/usr/bin/env node
import { readArguments } from './arguments';
import { ExitStatus } from './exit';
import { HELP } from './help';
import { print, tell } from './output';
import { runUnderLock } from './run/front';

async function main(): Promise<void> {
  const invocation = readArguments(process.argv.slice(2), process.env);
  if (!invocation) return print(HELP);
  if (invocation.action === 'run') return runUnderLock(invocation);
  // Loaded late, as it brings Nest with it.
  const { answer } = await import('./questions.js');
  await answer(invocation);
}

main().catch((error: Error) => {
  tell(error.message);
  process.exitCode = error instanceof TypeError ? ExitStatus.Usage : ExitStatus.Failed;
});
