/** While an input method composes a word, Enter and Escape are its own, and no shortcut's. */

const COMPOSING = 229; // Safari ends the composition first, and then gives the key this code

export function leaveKeysToInputMethods(): void {
  const guard = (event: KeyboardEvent): void => {
    const isField = event.target instanceof Element && event.target.matches("input, textarea");
    if (!isField || !(event.isComposing || event.keyCode === COMPOSING)) return;
    event.stopImmediatePropagation();
  };
  addEventListener("keydown", guard, { capture: true });
}
