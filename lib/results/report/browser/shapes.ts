import type { Picture } from '../picture/format.ts';
import type { View } from './view.ts';

export interface Scene {
  pen: CanvasRenderingContext2D;
  picture: Picture;
  view: View;
  colour(name: string): string;
  font: string;
  /** Kept near the canvas, which loses precision far outside itself. */
  x(time: number): number;
}

export function box({ pen, colour }: Scene, name: string, ...rect: [number, number, number, number]): void {
  pen.fillStyle = colour(name);
  pen.fillRect(...rect);
}

/** Shortens a name in its middle, since names of pods differ at their ends. Returns the width used. */
export function write(
  { pen, colour, font }: Scene,
  text: string,
  x: number,
  y: number,
  room: number,
  look: { ink?: string; bold?: boolean; name?: boolean } = {},
): number {
  if (room < 24) return 0;
  pen.font = `${look.bold ? 600 : 400} 11.5px ${font}`;
  let shown = text;
  for (let keep = Math.min(text.length, Math.floor(room / 4)); pen.measureText(shown).width > room; keep--) {
    if (keep < 5) return 0;
    const tail = look.name ? Math.ceil(keep / 2) : 0;
    shown = `${text.slice(0, keep - tail).trimEnd()}…${text.slice(text.length - tail)}`;
  }
  pen.fillStyle = colour(look.ink ?? 'text');
  pen.fillText(shown, x, y + 0.5);
  return pen.measureText(shown).width;
}

export function hatch(
  { pen, colour }: Scene,
  name: string,
  left: number,
  top: number,
  width: number,
  height: number,
): void {
  pen.save();
  pen.beginPath();
  pen.rect(left, top, width, height);
  pen.clip();
  pen.beginPath();
  for (let x = left - height - ((left + top) % 6); x < left + width; x += 6) {
    pen.moveTo(x, top + height);
    pen.lineTo(x + height, top);
  }
  pen.strokeStyle = colour(name);
  pen.stroke();
  pen.restore();
}

export function diamond({ pen, colour }: Scene, name: string, x: number, y: number, size: number): void {
  pen.beginPath();
  pen.moveTo(x, y - size);
  pen.lineTo(x + size, y);
  pen.lineTo(x, y + size);
  pen.lineTo(x - size, y);
  pen.closePath();
  pen.fillStyle = colour(name);
  pen.strokeStyle = colour('surface');
  pen.fill();
  pen.stroke();
}

export function cross(scene: Scene, x: number, y: number): void {
  const { pen, colour } = scene;
  pen.beginPath();
  pen.arc(x, y, 7, 0, 2 * Math.PI);
  pen.fillStyle = colour('failed');
  pen.fill();
  pen.beginPath();
  for (const side of [-3, 3]) {
    pen.moveTo(x - 3, y + side);
    pen.lineTo(x + 3, y - side);
  }
  pen.strokeStyle = colour('surface');
  pen.lineWidth = 1.75;
  pen.stroke();
  pen.lineWidth = 1;
}

/** Open, so that it does not hide what it marks. */
export function ring({ pen, colour }: Scene, x: number, y: number): void {
  pen.beginPath();
  pen.arc(x, y, 9.5, 0, 2 * Math.PI);
  pen.strokeStyle = colour('failed');
  pen.lineWidth = 2;
  pen.stroke();
  pen.lineWidth = 1;
}
