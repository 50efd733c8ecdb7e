// Compiles the TypeScript samples of the README and docs/ against the built package. Each sample is a module of its
// own. It may use the exports of LIBRARIES, and `locks`, without importing them, and must `declare` anything else.
// The samples of PASTEABLE pages get no such help.
import { readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import ts from 'typescript';
import { describe, expect, it } from 'vitest';
import { type Sample, samplesOf } from '../support/samples';

const PACKAGE = 'nestjs-zookeeper-lock';
const PASTEABLE = ['README.md', 'docs/recipes.md'];
const LIBRARIES = [
  ...['', '/testing', '/terminus', '/opentelemetry'].map((entry) => PACKAGE + entry),
  ...['common', 'core', 'schedule', 'terminus', 'testing'].map((name) => `@nestjs/${name}`),
];

const OPTIONS: ts.CompilerOptions = {
  target: ts.ScriptTarget.ES2023,
  lib: ['lib.es2023.d.ts', 'lib.esnext.disposable.d.ts'],
  module: ts.ModuleKind.NodeNext,
  types: ['node'],
  strict: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  skipLibCheck: true,
  noEmit: true,
};

const parsedLibraries = new Map<string, ts.SourceFile | undefined>();

/** The modules lie, virtually, in the package's folder, so that its name resolves through its `exports`. */
function compile(modules: string[]) {
  const texts = new Map(modules.map((text, index) => [resolve(`sample-${index}.mts`), text]));
  const host = ts.createCompilerHost(OPTIONS);
  const readLibrary = host.getSourceFile.bind(host);
  host.getSourceFile = (file, options) => {
    if (texts.has(file)) return ts.createSourceFile(file, texts.get(file)!, options);
    if (!parsedLibraries.has(file)) parsedLibraries.set(file, readLibrary(file, options));
    return parsedLibraries.get(file);
  };
  const program = ts.createProgram([...texts.keys()], OPTIONS, host);
  return { program, files: [...texts.keys()].map((file) => program.getSourceFile(file)!) };
}

/** Each name that needs no import, with the statement that provides it. */
function implicitNames(): Map<string, string> {
  const { program, files } = compile(LIBRARIES.map((library) => `export * from '${library}';`));
  const checker = program.getTypeChecker();
  const names = new Map([['locks', `declare const locks: import('${PACKAGE}').ZookeeperLockService;`]]);
  files.forEach((file, index) => {
    for (const { name } of checker.getExportsOfModule(checker.getSymbolAtLocation(file)!)) {
      if (!names.has(name)) names.set(name, `import { ${name} } from '${LIBRARIES[index]}';`);
    }
  });
  return names;
}

function findErrors(samples: Sample[]): string[] {
  const implicit = [...implicitNames()];
  const bare = compile(samples.map(({ code }) => code));
  const checker = bare.program.getTypeChecker();
  const { program, files } = compile(
    bare.files.map((file, index) => {
      if (PASTEABLE.includes(samples[index]!.page)) return file.text;
      const declares = (name: string) => checker.resolveName(name, file, ts.SymbolFlags.All, true) !== undefined;
      const needed = implicit.filter(([name]) => file.text.includes(name) && !declares(name));
      // After the sample, so that its line numbers stay.
      return [file.text, ...needed.map(([, statement]) => statement)].join('\n');
    }),
  );
  return files.flatMap((file, index) =>
    [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map((error) => {
      const { page, line } = samples[index]!;
      const offset = file.getLineAndCharacterOfPosition(error.start ?? 0).line + 1;
      return `${page}:${line + offset}: ${ts.flattenDiagnosticMessageText(error.messageText, '\n')}`;
    }),
  );
}

describe('code samples', () => {
  it('compile, in the README and in docs/', () => {
    const files = [...readdirSync('.'), ...readdirSync('docs').map((name) => `docs/${name}`)];
    const pages = files.filter((file) => file.endsWith('.md'));
    const samples = pages.flatMap((page) => samplesOf(page));

    expect(samples).not.toHaveLength(0);
    expect(findErrors(samples)).toEqual([]);
  });

  it.each(PASTEABLE)('can be pasted from %s, with no stand-in for missing code', (page) => {
    expect(samplesOf(page).flatMap(({ code }) => code.match(/^\s*declare .*/gm) ?? [])).toEqual([]);
    expect(findErrors(samplesOf(page, '```ts\ncurrentLock();\n```'))).toEqual([expect.stringContaining('Cannot find')]);
  });

  it('are checked one by one, with errors reported at their line of the page', () => {
    const page = [
      '```ts',
      "import { Module } from '@nestjs/common';",
      '@Module({ imports: [ZookeeperLockModule.forRoot()] })',
      'class AppModule {}',
      "await using lock: Lock = await locks.acquire('stock');",
      '```',
      '```ts',
      "await locks.acquire('stock', { timeout: 5 });",
      'new AppModule();',
      '```',
    ].join('\n');

    expect(findErrors(samplesOf('page.md', page))).toEqual([
      expect.stringMatching(/^page\.md:8: .*'timeout' does not exist/),
      expect.stringMatching(/^page\.md:9: Cannot find name 'AppModule'/),
    ]);
  });
});
