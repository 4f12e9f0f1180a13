CREATE TABLE t(id INTEGER PRIMARY KEY, name TEXT UNIQUE NOT NULL, score REAL CHECK(score >= 0)); CREATE INDEX s ON t(score)
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 500) INSERT INTO t SELECT i, printf('n%04x', i), i * 1.5 FROM n
SELECT count(*), sum(score), avg(id), max(name), group_concat(id % 3, '') FROM t WHERE name LIKE 'n00%'
SELECT id, rank() OVER w, lag(name) OVER w, ntile(3) OVER w FROM t WHERE id < 9 WINDOW w AS (ORDER BY score DESC)
SELECT date('2020-02-29', '+1 year', 'weekday 2'), strftime('%j %W %H:%M', 1e9, 'unixepoch'), julianday('2000-01-01')
SELECT json_extract('{"a":[1,2,{"b":null}]}', '$.a[2]'), json_object('k', 1.5), quote(x'00ff'), typeof(1), upper('abc')
SELECT * FROM json_tree('{"a":[true,"x"]}')
EXPLAIN SELECT a.name, count(*) FROM t a LEFT JOIN t b ON a.score = b.id GROUP BY 1 ORDER BY 2 LIMIT 3
EXPLAIN QUERY PLAN SELECT name FROM t WHERE score BETWEEN 3 AND 9 UNION SELECT name FROM t WHERE id IN (SELECT 1)
SELECT name, type, narg FROM pragma_function_list ORDER BY 1, 3; SELECT * FROM pragma_pragma_list; PRAGMA compile_options
CREATE VIEW v AS SELECT name FROM t; CREATE TRIGGER g BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'kept'); END; DELETE FROM t
ALTER TABLE t RENAME COLUMN name TO title; ALTER TABLE t ADD COLUMN extra; ANALYZE; VACUUM; SELECT * FROM sqlite_schema
PRAGMA integrity_check; PRAGMA table_info(t); PRAGMA index_list(t); PRAGMA journal_mode; PRAGMA encoding
INSERT INTO t VALUES (1, 'x', 1, 1)
INSERT INTO t VALUES (900, NULL, 1, 1)
INSERT INTO t VALUES (901, 'y', -1, 1)
INSERT INTO t VALUES (1)
UPDATE v SET title = 1
SELECT missing FROM t
SELECT * FROM missing
SELECT missing(1)
SELECT abs(1, 2)
SELECT id FROM t, t
SELECT 1 UNION SELECT 1, 2
SELECT 1 ORDER BY 5
SELECT json('{')
SELECT abs(-9223372036854775808)
SELEKT 1
CREATE TABLE t(a)
CREATE TABLE u(a, a)
COMMIT
