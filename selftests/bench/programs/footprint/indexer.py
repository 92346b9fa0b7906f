# SPDX-License-Identifier: MIT
"""A search indexer: a thread pool parses batches of compressed documents, and some are retained."""

import collections
import concurrent.futures
import dataclasses
import json
import random
import sys
import time
import zlib

WORDS = [f"term{index:x}" for index in range(5000)]
CORPUS = " ".join(random.Random(1).choices(WORDS, k=100_000))


@dataclasses.dataclass
class Document:
    number: int
    body: str
    html: bytes
    keywords: collections.Counter[str]


def fetch_document(number: int) -> bytes:
    generator = random.Random(number)
    start = generator.randrange(len(CORPUS) // 2)
    body = CORPUS[start : start + int(generator.lognormvariate(8.3, 1))]
    return zlib.compress(json.dumps({"number": number, "body": body}).encode(), 1)


def parse_document(number: int) -> Document:
    fields = json.loads(zlib.decompress(fetch_document(number)))
    body = fields["body"]
    html = f"<article>{body.replace('term1', '<b>term1</b>')}</article>".encode()
    return Document(fields["number"], body, html, collections.Counter(body[:400].split()))


def main() -> None:
    postings: dict[str, list[int]] = collections.defaultdict(list)
    cache: dict[int, bytes] = {}

    def index_documents(documents: list[Document]) -> None:
        for document in documents:
            for keyword, _ in document.keywords.most_common(3):
                postings[keyword].append(document.number)
            if document.number % 25 == 0:
                cache[document.number] = document.html

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        start = 0
        for batch_size in (1000, 3000, 600, 200):
            time.sleep(0.1)
            index_documents(list(pool.map(parse_document, range(start, start + batch_size))))
            start += batch_size
        print(len(postings), zlib.crc32(b"".join(cache.values())), flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main()
