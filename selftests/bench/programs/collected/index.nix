# SPDX-License-Identifier: MIT
# See index.scm. Each step is forced, or every version of the tree would stay alive.
with builtins;
let
  documentCount = 4000;
  windowSize = 3000;
  wordsPerDocument = 24;

  mod = a: b: a - a / b * b;
  nextSeed = seed: mod (seed * 48271 + 11) 2147483647;

  makeDocument = id:
    let
      addWords = count: seed: words:
        if count == wordsPerDocument then words
        else addWords (count + 1) (nextSeed seed) ([ "w${toString (mod seed 20011)}" ] ++ words);
    in addWords 0 (nextSeed (id * 7919)) [ ];

  makeNode = key: ids: left: right: seq ids (seq left (seq right { inherit key ids left right; }));

  insert = tree: word: id:
    if tree == null then makeNode word [ id ] null null
    else if word == tree.key then
      makeNode word ([ id ] ++ filter (old: old > id - windowSize) tree.ids) tree.left tree.right
    else if word < tree.key then makeNode tree.key tree.ids (insert tree.left word id) tree.right
    else makeNode tree.key tree.ids tree.left (insert tree.right word id);

  findIds = tree: word:
    if tree == null then [ ]
    else if word == tree.key then tree.ids
    else findIds (if word < tree.key then tree.left else tree.right) word;

  addDocument = state: id:
    let
      words = makeDocument id;
      tree = foldl' (tree: word: insert tree word id) state.tree words;
      matches = sort lessThan (concatMap (findIds tree) words);
      checksum = foldl' (sum: match: mod (sum * 31 + match) 1000003) state.checksum matches;
    in seq checksum { inherit tree checksum; };
in (foldl' addDocument { tree = null; checksum = 0; } (genList (i: i + 1) documentCount)).checksum
