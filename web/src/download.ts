/** Give the reader their folder, as a zip. */

import { strToU8, zipSync } from "fflate";

import { button, make } from "./dom";
import * as folder from "./folder";
import { t } from "./language";

export function downloadButton(): HTMLButtonElement {
  const pressed = button(t("Download my_kestrel"), download);
  folder.watch(() => {
    pressed.disabled = Object.keys(folder.files()).length === 0;
  });
  return pressed;
}

/** Says nothing for as long as the browser stores what it is given. */
export function storageWarning(): HTMLElement {
  const warning = make("div", { className: "storage", role: "alert" });
  const words = t(
    "This browser will not store your work: its storage is blocked or full. " +
      "What you write is lost when you leave this page, so download it first.",
  );
  folder.watch(() => {
    if (folder.isStored()) warning.replaceChildren();
    else if (!warning.hasChildNodes()) {
      warning.append(make("p", {}, words), button(t("Download my_kestrel"), download));
    }
  });
  return warning;
}

function download(): void {
  const entries = Object.entries(folder.files());
  const zip = zipSync(
    Object.fromEntries(entries.map(([path, text]) => [`my_kestrel/${path}`, strToU8(text)])),
  );
  const href = URL.createObjectURL(new Blob([zip.slice()], { type: "application/zip" }));
  make("a", { href, download: "my_kestrel.zip" }).click();
}
