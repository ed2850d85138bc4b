import { createHash } from 'node:crypto';
import assets from './assets.generated.json' with { type: 'json' };
import { type Content, type Html, html } from './html.ts';
import { STATUSES, type Status } from './statuses.ts';

const hashOf = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

/** One file that may load nothing, and run nothing but its own script. */
export function page(kind: 'run' | 'fleet', title: string, masthead: Content, body: Content): string {
  const { style, [kind]: script } = assets;
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(style)}`,
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ];
  return html`<!doctype html>
    <html lang="en"><head><meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy.join('; ')}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <meta name="referrer" content="no-referrer">
    <link rel="icon" href="data:,">
    <title>${title}</title>
    <style>${{ markup: style }}</style></head>
    <body><header class="masthead"><b>Seatrial</b>${masthead}</header>
    <main>${body}</main>
    <script>${{ markup: script }}</script></body></html>
  `.markup;
}

/** A sign and a word, so that colour is never the only cue. */
export function badge(status: Status, word: string = STATUSES[status].word): Html {
  return html`<span class="badge ${status}"><span aria-hidden="true">${STATUSES[status].sign}</span> ${word}</span>`;
}

export const utc = (time: string | number): string =>
  `${new Date(time).toISOString().slice(0, 16).replace('T', ' ')} UTC`;
