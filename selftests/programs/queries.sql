-- SPDX-License-Identifier: MIT
-- Fills, indexes, rewrites and sorts a table in memory.
CREATE TABLE item(id INTEGER PRIMARY KEY, kind INTEGER, text TEXT);
INSERT INTO item
SELECT value, value * 7919 % 97, printf('%.*c%d', value * 31 % 500, 'x', value)
FROM generate_series(1, 10000);
CREATE INDEX by_text ON item(text);
UPDATE item SET text = text || text WHERE id % 5 = 0;
DELETE FROM item WHERE id % 3 = 0;
VACUUM;
SELECT kind, count(*), length(group_concat(text)) FROM item GROUP BY kind ORDER BY kind;
SELECT hex(sha3_query('SELECT * FROM item ORDER BY text'));
PRAGMA integrity_check;
