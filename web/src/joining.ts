/** Join whole sentences, and the items of a list, as the edition's language does. */

import { t } from "./language";

/** Empty ones are left out. Full-width punctuation needs no space after it. */
export function sentences(...some: string[]): string {
  const said = some.filter(Boolean);
  return said.reduce(
    (all, next) => (/(^|[。！？])$/.test(all) ? all + next : `${all} ${next}`),
    "",
  );
}

export function listOf(items: string[]): string {
  return items.length ? items.reduce((first, next) => t("{first}, {next}", { first, next })) : "";
}
