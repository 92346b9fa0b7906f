-- SPDX-License-Identifier: MIT
-- An in-memory database: bulk inserts, indexes, updates, joins and aggregates.
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, profile TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, note TEXT);
INSERT INTO customers
	SELECT value, 'customer-' || value, json_object('city', 'city-' || (value % 300), 'age', value % 70)
	FROM generate_series(1, 30000);
INSERT INTO orders
	SELECT value, value * 7919 % 30000 + 1, 'item-' || (value * 31 % 5003),
		printf('%.*c', 20 + value % 200, 'n')
	FROM generate_series(1, 250000);
CREATE INDEX orders_by_customer ON orders (customer);
CREATE INDEX orders_by_item ON orders (item);
UPDATE orders SET note = upper(note) || item WHERE id % 3 = 0;
DELETE FROM orders WHERE id % 7 = 0;
SELECT json_extract(profile, '$.city') AS city, count(DISTINCT item), length(group_concat(note))
	FROM orders JOIN customers ON customers.id = customer GROUP BY city ORDER BY city;
SELECT sum(length(items)) FROM (SELECT json_group_array(item) AS items FROM orders GROUP BY customer);
