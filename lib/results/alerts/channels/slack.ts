import { clip } from '../../../base/one-line.ts';
import type { Alert, AlertItem } from '../alert.ts';
import { footerOf, itemsInFull, itemText, restOf } from '../text.ts';

/** A message holds 50 blocks. */
const IN_FULL = { items: 8, characters: 24_000, sections: 4 };
const MAX_HEADER_LENGTH = 150;
const MAX_SECTION_LENGTH = 3000;

const escaped = (text: string): string => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');

/** Slack finds no mention, link or markup in plain_text. */
const plain = (text: string, max = MAX_SECTION_LENGTH): object => ({
  type: 'plain_text',
  text: clip(text, max),
  emoji: false,
});

/** Whole lines, in as few sections as hold them. The last section is cut if it must be. */
function sectionsOf(text: string): object[] {
  const texts: string[] = [];
  for (const line of text.split('\n')) {
    const last = texts.at(-1);
    const joins =
      last !== undefined && (last.length + line.length < MAX_SECTION_LENGTH || texts.length === IN_FULL.sections);
    texts.push(joins ? `${texts.pop()}\n${line}` : line);
  }
  return texts.map((each) => ({ type: 'section', text: plain(each) }));
}

function itemBlocks(item: AlertItem): object[] {
  // The command and the links stand apart, so that long evidence cannot crowd them out.
  const { links, reproduce } = item;
  const footer = [
    ...(reproduce ? [plain(`reproduce: ${reproduce}`)] : []),
    ...links.map(({ text, href }) => ({ type: 'mrkdwn', text: `<${escaped(href)}|${text}>`, verbatim: true })),
  ];
  return [
    ...sectionsOf(itemText({ ...item, links: [], reproduce: undefined })),
    ...(footer.length > 0 ? [{ type: 'context', elements: footer }] : []),
  ];
}

export function slackMessage(alert: Alert): object {
  const items = itemsInFull(alert, IN_FULL.items, IN_FULL.characters);
  return {
    text: escaped(alert.title),
    mrkdwn: false,
    unfurl_links: false,
    blocks: [
      { type: 'header', text: plain(alert.title, MAX_HEADER_LENGTH) },
      ...items.flatMap(itemBlocks),
      ...restOf(alert, items.length).map((rest) => ({ type: 'section', text: plain(rest) })),
      { type: 'context', elements: [plain(footerOf(alert))] },
    ],
  };
}
