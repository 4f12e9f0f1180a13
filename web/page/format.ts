export function formatCount(count: number): string {
  return Math.floor(count).toLocaleString("en-GB");
}

/** Formats `count` followed by `noun` in the singular or the plural. */
export function formatQuantity(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${Math.floor(count) === 1 ? "" : "s"}`;
}

/** Escapes the control, bidirectional and zero-width characters in text from a user or a module. */
export function escapeInvisible(text: string): string {
  const escape = (character: string): string => `\\u{${character.charCodeAt(0).toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u200b]/gu, escape);
}

/** Formats a message or an error with an initial capital and a final period. */
export function formatSentence(message: unknown): string {
  const text = escapeInvisible(message instanceof Error ? message.message : String(message));
  return `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.$/, "")}.`;
}
