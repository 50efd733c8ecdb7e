// Prints how long a new process takes to boot Nest: with the module if it is given an address, else without.
import { startApplication } from '../application';

async function main(connect: string | undefined): Promise<void> {
  // Loading the package is part of what it adds.
  const library = (): typeof import('../lock-module') => require('../lock-module');
  const app = await startApplication({ imports: connect ? [library().lockModule(connect)] : [] });
  console.log(JSON.stringify({ time: performance.now() }));
  await app.close();
}

void main(process.argv[2]);
