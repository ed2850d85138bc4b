import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import axe from 'axe-core';
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';

const INSTALL = `
[ "$(id -u)" = 0 ] || as="sudo -n"
$as apt-get update -qq
$as env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core`;

async function chromiumPath(): Promise<string> {
  const path = process.env.CHROMIUM || '/usr/bin/chromium';
  if (existsSync(path)) return path;
  await promisify(execFile)('sh', ['-ec', INSTALL], { maxBuffer: 2 ** 26 }).catch((error) => {
    throw new Error(`Cannot install Debian's chromium. Install it, or give its path in CHROMIUM: ${error.message}`);
  });
  return '/usr/bin/chromium';
}

/** Real Chromium, in which no host name resolves. */
export async function startBrowser(): Promise<Browser> {
  const args = ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', '--no-proxy-server'];
  return chromium.launch({ executablePath: await chromiumPath(), args });
}

export const DESKTOP = { viewport: { width: 1280, height: 900 } };
export const PHONE = { viewport: { width: 375, height: 740 }, hasTouch: true };

/** `faults` gathers console errors, breaches of the page's policy, dialogs, and any request but for a page itself. */
export async function visit(browser: Browser, address: string, options: BrowserContextOptions = DESKTOP) {
  const page = await browser.newPage(options);
  const faults: string[] = [];
  page.on('console', (message) => ['error', 'warning'].includes(message.type()) && faults.push(message.text()));
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('dialog', (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on('request', (request) => request.isNavigationRequest() || faults.push(`request: ${request.url()}`));
  await page.goto(address.startsWith('/') ? pathToFileURL(address).href : address);
  return { page, faults };
}

export async function unfoldAll(page: Page): Promise<void> {
  await page.evaluate(`for (const fold of document.querySelectorAll('details')) fold.open = true`);
  await page.waitForFunction(() => !document.querySelector('.timeline:not(:has(canvas[width]))'));
}

/** All that axe-core finds, of any impact, and a page that is wider than its screen. */
export async function accessibilityFaults(page: Page): Promise<string[]> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>(
    `axe.run({ resultTypes: ['violations'], preload: false })`,
  );
  const isTooWide = await page.evaluate('document.documentElement.scrollWidth > innerWidth');
  return [
    ...violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`),
    ...(isTooWide ? ['the page scrolls sideways'] : []),
  ];
}
