import {
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  parseAllDocuments,
  type ScalarTag,
  visit,
} from 'yaml';
import { messageOf } from './errors.ts';

/** The library's default of 100 is too few for a fleet whose clusters share their settings. */
const MAX_ALIAS_COUNT = 10_000;

export class BadYaml extends Error {
  override readonly name = 'BadYaml';

  /** A message that `quotesText` may hold a secret. */
  constructor(
    message: string,
    readonly line: number,
    readonly quotesText = false,
  ) {
    super(message);
  }
}

export interface Yaml {
  value: unknown;
  /** The line of the key or item at `path`, or of its nearest parent that exists. */
  lineOf(path: readonly PropertyKey[]): number;
}

interface YamlOptions {
  uniqueKeys?: boolean;
  /** Tried ahead of YAML 1.2's own. */
  scalars?: ScalarTag[];
}

const TOO_DEEP = 'nested too deeply';
const ADVICE: Record<string, string> = {
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  TAG_RESOLVE_FAILED: 'tags are not supported; a value that begins with ! needs quotes',
  RESOURCE_EXHAUSTION: TOO_DEEP,
};
const TEMPLATE = 'a key must be plain text. Quote a value that begins with {{, or render the template first';
/** Web pages and chat programs put these where YAML needs plain spaces. YAML takes them for letters. */
const NO_BREAK_SPACE = /^[ -]*([\w./-]+:)?\u00a0/;
const RETYPE = 'replace the no-break spaces (U+00A0) with plain spaces';

const startOf = (node: unknown): number => (isNode(node) && node.range?.[0]) || 0;

/** Finds what the library would silently misread, or reject without a line number. */
function checkNodes(document: Document, lineAt: (offset: number) => number): void {
  const anchors = new Map<string, Node>();
  visit(document, {
    Node(role, node, parents) {
      const line = lineAt(startOf(node));
      if (role === 'key' && isCollection(node)) throw new BadYaml(TEMPLATE, line);
      if (isScalar(node) && node.type === 'PLAIN' && NO_BREAK_SPACE.test(node.source ?? '')) {
        throw new BadYaml(RETYPE, line);
      }
      if (node.anchor) anchors.set(node.anchor, node);
      if (!isAlias(node)) return;
      const target = anchors.get(node.source);
      if (!target)
        throw new BadYaml(`*${node.source} has no anchor before it; if it is text, put it in quotes`, line, true);
      if (parents.includes(target)) throw new BadYaml(`*${node.source} is inside its own anchor`, line, true);
    },
  });
}

/** Follows aliases and merges, so that a mistake is shown where it was written. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  type Found = { key: unknown; value: unknown } | undefined;
  const find = (holder: unknown, part: PropertyKey): Found => {
    const node = isAlias(holder) ? holder.resolve(document) : holder;
    if (isSeq(node)) return { key: node.items[Number(part)], value: node.items[Number(part)] };
    if (!isMap(node)) return undefined;
    const merged = node.items.filter(({ key }) => isScalar(key) && key.source === '<<');
    const sources = merged.flatMap(({ value }) => (isSeq(value) ? value.items : [value]));
    return node.items.find(({ key }) => String(key) === part) ?? sources.map((each) => find(each, part)).find(Boolean);
  };
  let found: Found = { key: document.contents, value: document.contents };
  for (const part of path) {
    const next = find(found.value, part);
    if (!next?.key) break;
    found = next;
  }
  return startOf(found.key);
}

/** The documents of a YAML or JSON text that are not empty, with anchors and merges. Throws BadYaml. */
export function readYamlDocuments(text: string, { uniqueKeys = false, scalars = [] }: YamlOptions = {}): Yaml[] {
  const lineCounter = new LineCounter();
  const lineAt = (offset: number): number => lineCounter.linePos(offset).line || 1;

  function checkSyntax({ errors, warnings }: Document): void {
    const error = errors[0] ?? warnings.find(({ code }) => ADVICE[code]);
    if (!error) return;
    const line = lineAt(error.pos[0]);
    const written = text.slice(lineCounter.lineStarts[line - 1], lineCounter.lineStarts[line]);
    if (text.startsWith('```')) throw new BadYaml('remove the ``` lines around it', 1);
    if (NO_BREAK_SPACE.test(written)) throw new BadYaml(RETYPE, line);
    if (error.code === 'DUPLICATE_KEY') {
      throw new BadYaml(`the key "${text.slice(error.pos[0]).split(':', 1)[0]}" is given twice`, line, true);
    }
    throw new BadYaml(ADVICE[error.code] ?? error.message, line, !ADVICE[error.code]);
  }

  let start = 0;
  try {
    return parseAllDocuments(text, {
      schema: 'core',
      customTags: (tags) => [...scalars, ...tags],
      merge: true,
      uniqueKeys,
      lineCounter,
      prettyErrors: false,
      logLevel: 'error',
    }).flatMap((document) => {
      start = startOf(document.contents);
      checkSyntax(document);
      checkNodes(document, lineAt);
      const value: unknown = document.toJS({ maxAliasCount: MAX_ALIAS_COUNT });
      return value === null ? [] : { value, lineOf: (path) => lineAt(offsetOf(document, path)) };
    });
  } catch (error) {
    if (error instanceof BadYaml) throw error;
    // The library throws these with no position: a stack overflow, too many aliases, a merge of a non-mapping.
    throw new BadYaml(error instanceof RangeError ? TOO_DEEP : messageOf(error), lineAt(start));
  }
}

/** For a file that holds at most one document. */
export function readYaml(text: string, options?: YamlOptions): Yaml {
  const [first, second] = readYamlDocuments(text, options);
  if (second) throw new BadYaml('a second document begins here; the file may hold only one', second.lineOf([]));
  return first ?? { value: undefined, lineOf: () => 1 };
}
