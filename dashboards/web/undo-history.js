// The revisions that each editor has saved in this tab. Undo and Redo are limited to them.

const revisionsByEditor = new Map();

/** Return the mutable list of revisions that `page` has saved on `item`. */
export function getSavedRevisions(page, item) {
  const key = `${page}/${item}`;
  if (!revisionsByEditor.has(key)) revisionsByEditor.set(key, []);
  return revisionsByEditor.get(key);
}
