/** JSON's strings and lists are CEL's too, so a name stays text whatever it holds. */
export const literal = (value: string | readonly string[]): string => JSON.stringify(value);

function joined(operator: string, whenEmpty: string, terms: string[]): string {
  if (terms.length < 2) return terms[0] ?? whenEmpty;
  const line = `(${terms.join(` ${operator} `)})`;
  if (line.length <= 100 && !line.includes('\n')) return line;
  return `(\n${terms.join(` ${operator}\n`).replace(/^/gm, '  ')}\n)`;
}

export const allOf = (...terms: string[]): string => joined('&&', 'true', terms);
export const anyOf = (...terms: string[]): string => joined('||', 'false', terms);

/** A label's or annotation's value, or else the empty string. A missing key would be an error. */
export function entryOf(object: string, map: 'labels' | 'annotations', key: string): string {
  return `${object}.metadata.?${map}[?${literal(key)}].orValue("")`;
}

function requirementOn(object: string, requirement: string): string {
  const [, not, key = '', operator = '', operand = ''] =
    /^(!?)\s*([\w./-]+)\s*(!=|==?|notin|in)?\s*(.*)$/s.exec(requirement.trim()) ?? [];
  const present = `${object}.metadata.?labels[?${literal(key)}].hasValue()`;
  if (!operator) return `${not}${present}`;
  const values = operand.replace(/[()\s]/g, '').split(',');
  const matches = `(${present} && ${object}.metadata.labels[${literal(key)}] in ${literal(values)})`;
  return operator === '!=' || operator === 'notin' ? `!${matches}` : matches;
}

/** True when the object matches the label selector, which `labelSelectorSchema` has accepted. */
export function matchesSelector(object: string, selector: string): string {
  return allOf(...selector.split(/,(?![^(]*\))/).map((requirement) => requirementOn(object, requirement)));
}

/** A validation of the admission policy that `seatrial rbac` prints. */
export interface AdmissionRule {
  /** Which requests it judges. */
  about: string;
  requires: string;
  /** For whoever is refused. */
  message: string;
}

/** In that policy, whether a request is for this resource, such as `pods/eviction`. */
export const is = (what: string, operation?: string): string =>
  allOf(`variables.what == ${literal(what)}`, ...(operation ? [`request.operation == ${literal(operation)}`] : []));
