// The TypeScript samples of the manual.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { cacheFolder } from '../../scripts/zookeeper/cache';

export interface Sample {
  page: string;
  /** The line of the opening fence. */
  line: number;
  code: string;
}

export function samplesOf(page: string, markdown = readFileSync(page, 'utf8')): Sample[] {
  return [...markdown.matchAll(/^ *```(?:ts|typescript)\b.*\n([^]*?)^ *```/gm)].map((match) => ({
    page,
    line: markdown.slice(0, match.index).split('\n').length,
    code: match[1]!,
  }));
}

/** Runs the sample that exports this class, just as the page has it, and returns the class. */
export async function importSample(page: string, className: string): Promise<new (...args: any[]) => any> {
  const { code } = samplesOf(page).find((sample) => sample.code.includes(`export class ${className} `))!;
  const compilerOptions = {
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.ESNext,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  };
  const file = join(cacheFolder('samples'), `${className}.mjs`);
  writeFileSync(file, ts.transpileModule(code, { compilerOptions }).outputText);
  return (await import(file))[className];
}
