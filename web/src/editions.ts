/** Make the switch to the other edition keep the query, and the section that is being read. */

import { all } from "./dom";

const PLACES = "article :is(section section, .exercise, dl.entry)[id]";
/** What starts in this share of the view, from its top, is being read. */
const READING = 1 / 3;

export function startSwitch(link: HTMLAnchorElement): void {
  const aim = (): void => {
    link.search = location.search;
    link.hash = placeBeingRead();
  };
  // The first two come before "Open in new tab" and "Copy link".
  for (const kind of ["pointerdown", "focus", "click"]) link.addEventListener(kind, aim);
}

function placeBeingRead(): string {
  const target = document.querySelector(":target")?.getBoundingClientRect();
  if (target?.height && target.top >= 0 && target.top < innerHeight) return location.hash;
  const isRead = (place: HTMLElement): boolean => {
    const { top, bottom } = place.getBoundingClientRect();
    return top < innerHeight * READING && bottom > innerHeight * READING;
  };
  return scrollY ? (all(PLACES).findLast(isRead)?.id ?? "") : "";
}
