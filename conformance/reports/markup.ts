/** For XML and HTML, in text and in attributes. What a peer sent has had its control characters escaped already. */
export function escapeMarkup(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}
