import { clip } from '../../base/one-line.ts';
import type { Alert, AlertItem } from '../alert.ts';
import { footerOf, itemText, restOf } from '../text.ts';

const ITEMS_IN_FULL = 8;
const MAX_HEADER_LENGTH = 150;
const MAX_SECTION_LENGTH = 3000;

const escaped = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');

/** Slack finds no mention, link or markup in plain_text. */
const plain = (text: string, max = MAX_SECTION_LENGTH): object => ({
  type: 'plain_text',
  text: clip(text, max),
  emoji: false,
});

function itemBlocks(item: AlertItem): object[] {
  // The command and the links stand apart, so that long evidence cannot crowd them out.
  const { links, reproduce } = item;
  const footer = [
    ...(reproduce ? [plain(`reproduce: ${reproduce}`)] : []),
    ...links.map(({ text, href }) => ({ type: 'mrkdwn', text: `<${escaped(href)}|${text}>`, verbatim: true })),
  ];
  return [
    { type: 'section', text: plain(itemText({ ...item, links: [], reproduce: undefined })) },
    ...(footer.length > 0 ? [{ type: 'context', elements: footer }] : []),
  ];
}

export function slackMessage(alert: Alert): object {
  return {
    text: escaped(alert.title),
    mrkdwn: false,
    unfurl_links: false,
    blocks: [
      { type: 'header', text: plain(alert.title, MAX_HEADER_LENGTH) },
      ...alert.items.slice(0, ITEMS_IN_FULL).flatMap(itemBlocks),
      ...restOf(alert, ITEMS_IN_FULL).map((rest) => ({ type: 'section', text: plain(rest) })),
      { type: 'context', elements: [plain(footerOf(alert))] },
    ],
  };
}
