import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
} from 'yaml';

const YAML_LIMITS = { depth: 64, aliases: 5_000, values: 200_000 };
/** Keys, values, punctuation, spaces and comments, as written. */
const MAX_TOKENS = 2 * YAML_LIMITS.values;

/** `advice` and `limit` are in our own words. A `syntax` message may quote the text, and so a secret. */
type Kind = 'syntax' | 'advice' | 'limit';

export class BadYaml extends Error {
  override readonly name = 'BadYaml';
  readonly line: number;
  readonly kind: Kind;

  constructor(message: string, line: number, kind: Kind) {
    super(message);
    this.line = line;
    this.kind = kind;
  }
}

export interface Yaml {
  value: unknown;
  /** The line of the key or item at `path`, or of the nearest thing around it that is there. */
  lineOf(path: readonly PropertyKey[]): number;
}

type Fail = (message: string, offset: number, kind?: Kind) => never;

const TOO_DEEP = `nested more than ${YAML_LIMITS.depth} levels deep`;
/** Not a constant: formatting a number loads ICU, which takes 10 ms. */
const tooMany = (): string => `more than ${YAML_LIMITS.values.toLocaleString('en')} keys and values`;

/** Stops at a limit before anything recurses or piles up. */
function tokensOf(text: string, lines: LineCounter, fail: Fail): CST.Token[] {
  const parser = new Parser(lines.addNewLine);
  const tokens: CST.Token[] = [];
  let count = 0;
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    tokens.push(...parser.next(lexeme));
    // The document and the scalar in hand are on the stack too.
    if (parser.stack.length > YAML_LIMITS.depth + 2) fail(TOO_DEEP, parser.offset, 'limit');
    if (++count > MAX_TOKENS) fail('too much to read', parser.offset, 'limit');
  }
  return [...tokens, ...parser.end()];
}

type Extent = { values: number; depth: number };
const startOf = (node: unknown): number => (isNode(node) && node.range?.[0]) || 0;

/** Measures what aliases would expand to without expanding them. Returns what each stands for. */
function checkExtent(document: Document, uniqueKeys: boolean, fail: Fail): Map<unknown, Node> {
  const anchors = new Map<string, { node: Node; extent?: Extent }>();
  const targets = new Map<unknown, Node>();

  function checkKeys(keys: unknown[]): void {
    const seen = new Set<string>();
    for (const key of keys) {
      if (isCollection(key)) fail('a key must be plain text; a value that begins with {{ needs quotes', startOf(key));
      const name = String(key);
      const isMerge = isScalar(key) && key.source === '<<';
      if (uniqueKeys && !isMerge && seen.has(name)) fail(`the key "${name}" is given twice`, startOf(key));
      seen.add(name);
    }
  }

  function measure(node: unknown): Extent {
    if (isAlias(node)) {
      const { node: target, extent } = anchors.get(node.source) ?? {};
      if (!target)
        return fail(`*${node.source} has no anchor before it; if it is text, put it in quotes`, startOf(node));
      if (!extent) return fail(`*${node.source} is inside what it stands for`, startOf(node));
      if (targets.set(node, target).size <= YAML_LIMITS.aliases) return extent;
      return fail(`more than ${YAML_LIMITS.aliases.toLocaleString('en')} aliases`, startOf(node), 'limit');
    }
    const extent = { values: 1, depth: 0 };
    const anchor: { node: Node; extent?: Extent } | undefined = isNode(node) ? { node } : undefined;
    if (anchor?.node.anchor) anchors.set(anchor.node.anchor, anchor);
    if (isMap(node)) checkKeys(node.items.map(({ key }) => key));
    const parts = isCollection(node)
      ? node.items.flatMap((item) => (isPair(item) ? [item.key, item.value] : [item]))
      : [];
    for (const part of parts) {
      const { values, depth } = measure(part);
      extent.values += values;
      extent.depth = Math.max(extent.depth, depth + 1);
      if (extent.values > YAML_LIMITS.values) fail(`${tooMany()}, with aliases written out`, startOf(part), 'limit');
      if (extent.depth > YAML_LIMITS.depth) fail(TOO_DEEP, startOf(part), 'limit');
    }
    if (anchor) anchor.extent = extent;
    return extent;
  }

  measure(document.contents);
  return targets;
}

/** Follows aliases and merges, so that a mistake is shown where it was written. */
function offsetOf(root: unknown, path: readonly PropertyKey[], targets: Map<unknown, Node>): number {
  type Found = { key: unknown; value: unknown } | undefined;
  const find = (holder: unknown, part: PropertyKey): Found => {
    const node = targets.get(holder) ?? holder;
    if (isSeq(node)) return { key: node.items[Number(part)], value: node.items[Number(part)] };
    if (!isMap(node)) return undefined;
    const merged = node.items.filter(({ key }) => isScalar(key) && key.source === '<<');
    const sources = merged.flatMap(({ value }) => (isSeq(value) ? value.items : [value]));
    return node.items.find(({ key }) => String(key) === part) ?? sources.map((each) => find(each, part)).find(Boolean);
  };
  let found: Found = { key: root, value: root };
  for (const part of path) {
    const next = find(found.value, part);
    if (!next?.key) break;
    found = next;
  }
  return startOf(found.key);
}

const ADVICE: Record<string, string> = {
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  TAG_RESOLVE_FAILED: 'tags are not supported; a value that begins with ! needs quotes',
};

/** One YAML or JSON document, with anchors and merges. Throws BadYaml, and does so quickly whatever the text. */
export function readYaml(given: string, { uniqueKeys }: { uniqueKeys: boolean }): Yaml {
  // Web pages and chat programs put no-break spaces where YAML needs plain ones.
  const text = given.replace(/^[ \u00a0-]*(?:[\w./-]+:\u00a0+)?/gm, (start) => start.replaceAll('\u00a0', ' '));
  const lines = new LineCounter();
  const lineAt = (offset: number): number => lines.linePos(offset).line || 1;
  const fail: Fail = (message, offset, kind = 'syntax') => {
    throw new BadYaml(message, lineAt(offset), kind);
  };
  // The library's own check for repeated keys takes time by the square of their number.
  const composer = new Composer({ schema: 'core', merge: true, uniqueKeys: false, logLevel: 'error' });
  const documents = [...composer.compose(tokensOf(text, lines, fail), true, text.length)];
  const [broken] = documents.flatMap(({ errors, warnings }) => [
    ...errors,
    ...warnings.filter(({ code }) => ADVICE[code]),
  ]);
  if (broken && text.startsWith('```')) fail('remove the ``` lines around it', 0, 'advice');
  if (broken) fail(ADVICE[broken.code] ?? broken.message, broken.pos[0], ADVICE[broken.code] ? 'advice' : 'syntax');

  const [document, second] = documents.filter(
    ({ contents }) => contents && !(isScalar(contents) && contents.value === null),
  );
  if (second) fail('a second document begins here; the file may hold only one', startOf(second.contents), 'advice');
  if (!document) return { value: undefined, lineOf: () => 1 };
  const targets = checkExtent(document, uniqueKeys, fail);
  try {
    const value: unknown = document.toJS({ maxAliasCount: -1 });
    return { value, lineOf: (path) => lineAt(offsetOf(document.contents, path, targets)) };
  } catch (error) {
    return fail((error as Error).message, Math.max(0, text.indexOf('<<')));
  }
}
