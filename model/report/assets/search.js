// Which clips a query finds. Prose is compared by its words, and LaTeX by its tokens, where case and every sign count.

const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]/gu;

const straightened = (text) => text.replace(/[‘’‚‹›ʼ]/g, "'").replace(/[“”„‟«»「」]/g, '"');

const PROSE = {
  folded: (text) => straightened(text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "")).toLowerCase(),
  // In a script without spaces, each character counts as a word.
  words: (text) => text.replace(UNSPACED, " $& ").match(/[\p{L}\p{N}\p{M}]+(?:'\p{L}+)*/gu) ?? [],
  // A single quote opens a phrase only before a word, and closes it only after one, so "dog's" stays whole.
  term: /(?<quote>["'])(?<phrase>(?:(?!\k<quote>).|'(?=\p{L}))*)(?<end>\k<quote>)?|[^\s",;、(][^\s",;、]*/gu,
  trimmed: (word) => word.replace(/(?<=.)[\p{Terminal_Punctuation})]+$/u, ""),
};

const LATEX = {
  folded: straightened,
  words: (text) => text.match(/\S+\.[a-z]{3,4}$|\\[a-z]+|\\.|\S/giu) ?? [], // a file's name is one token
  term: /"(?<phrase>(?:\\.?|[^"])*)(?<end>")?|(?:\\"|[^\s"])+/gu,
  trimmed: (word) => word,
};

// Returns a function that turns a query and a scope into a test of clips.
function searcher({ clips, task }) {
  const { folded, words, term, trimmed } = task.name === "latex" ? LATEX : PROSE;
  const spaced = (text) => ` ${words(text).join(" ")} `;

  // Each text has a line of its own, so that no phrase runs from one into the next.
  const indexed = (texts) => {
    const lines = texts.filter(Boolean).map(folded);
    return { literal: lines.join("\n"), spaced: lines.map(spaced).join("\n") };
  };
  const textsOf = ({ name, sentence, captions, references, labels, trueLabels }, scope) =>
    ({ name: [name], sentence: [sentence], captions, references })[scope] ??
    [name, sentence, captions, references, labels, trueLabels].flat(2);
  const index = {}; // by scope, each made at its first search

  const matcher = ({ 0: typed, groups: { phrase, end } }) => {
    const [part, whole, count] = [phrase ?? trimmed(typed), spaced(phrase ?? typed), words(phrase ?? typed).length];
    if (phrase !== undefined && count) {
      const sought = end ? whole : whole.trimEnd(); // the last word after an open quote may be unfinished
      return (text) => text.spaced.includes(sought);
    }
    // Anything else is found as it is typed, and "high-pitched" also as the phrase "high pitched".
    return (text) => text.literal.includes(part) || (count > 1 && text.spaced.includes(whole));
  };
  return (query, scope) => {
    const terms = [...folded(query).matchAll(term)];
    const worded = terms.filter(([typed]) => words(typed).length); // the "&" of "dog & rooster" is not sought
    const matchers = (worded.length ? worded : terms).map(matcher);
    if (terms.length) index[scope] ??= clips.map((clip) => indexed(textsOf(clip, scope)));
    return ({ row }) => matchers.every((matches) => matches(index[scope][row]));
  };
}
