import { readFileSync } from "node:fs";
import { requireFromCorpus, getErrorMessage, repeat } from "./support.mjs";

export const load = (path) => requireFromCorpus("sql.js")({ wasmBinary: readFileSync(path) });

/** The schema, data, queries and updates of a sales database. */
export function generateStatements(random) {
  const generateCustomer = (id) => {
    const details = JSON.stringify({ tier: random.drawBelow(4), tags: repeat(random.drawBelow(4), () => random.drawWord()) });
    return `(${id + 1}, '${random.drawWord()} ${random.drawWord()}', ${id ? random.drawBetween(1, id) : "NULL"}, '${details}')`;
  };
  const [stride, floor] = [random.drawBetween(1000, 9000) * 2 + 1, random.drawBetween(100, 400)];
  return [
    `CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE, referrer REFERENCES customer, details);
     CREATE TABLE sale (id INTEGER PRIMARY KEY, customer INT, day TEXT, price REAL CHECK (price >= 0), note BLOB);
     CREATE TABLE total (customer INT PRIMARY KEY, amount REAL) WITHOUT ROWID;
     CREATE TRIGGER keep_total AFTER INSERT ON sale BEGIN
       INSERT INTO total VALUES (new.customer, new.price) ON CONFLICT DO UPDATE SET amount = amount + new.price; END;
     CREATE VIEW monthly AS SELECT strftime('%Y-%m', day) AS month, count(*) AS n, sum(price) AS sum FROM sale GROUP BY 1`,
    `INSERT INTO customer VALUES ${repeat(200, generateCustomer)}`,
    `WITH RECURSIVE draw(i, x) AS (SELECT 1, ${stride} UNION ALL SELECT i + 1, x * 48271 % 2147483647 FROM draw LIMIT 3000)
     INSERT INTO sale SELECT i, x % 200 + 1, date('2020-01-01', (x / 7 % 900) || ' days'), x % 50000 / 100.0,
       CAST(printf('%x-%.*c', x, x % 40, 'z') AS BLOB) FROM draw`,
    "CREATE INDEX by_customer ON sale (customer, day); CREATE INDEX by_name ON customer (name); ANALYZE",
    "SELECT *, avg(sum) OVER (ORDER BY month ROWS 2 PRECEDING), rank() OVER (ORDER BY n DESC) FROM monthly",
    `SELECT name, count(*), round(avg(price), 2), group_concat(day) FROM customer JOIN sale ON customer = customer.id
     WHERE price > ${floor} GROUP BY name HAVING count(*) > 2 ORDER BY 3 DESC, 1 LIMIT 40`,
    `SELECT upper(name), instr(name, 'an'), replace(name, 'ri', 'é'), quote(details) FROM customer
     WHERE name LIKE '%${random.drawWord().slice(0, 2)}%' OR name GLOB '[k-m]*' ORDER BY name`,
    `SELECT tag.value, details ->> 'tier', json_set(details, '$.seen', customer.id)
     FROM customer, json_each(details, '$.tags') AS tag ORDER BY 1, 2, 3`,
    `WITH RECURSIVE chain(id, depth) AS (SELECT 1, 0 UNION ALL
       SELECT customer.id, depth + 1 FROM customer JOIN chain ON referrer = chain.id)
     SELECT depth, count(*), sum(amount) FROM chain LEFT JOIN total ON customer = id GROUP BY depth`,
    `SELECT customer FROM sale WHERE price < ${floor / 10} EXCEPT
     SELECT customer FROM sale AS s WHERE price > 495 AND EXISTS (SELECT 1 FROM sale WHERE day = s.day AND id <> s.id)`,
    `BEGIN; UPDATE sale SET price = price * 1.2 WHERE id % ${random.drawBetween(2, 9)} = 0; SAVEPOINT undo;
     DELETE FROM sale WHERE price < ${floor}; ROLLBACK TO undo; DELETE FROM sale WHERE id % 5 = 1; COMMIT`,
    `CREATE VIRTUAL TABLE search USING fts3(body); INSERT INTO search SELECT name || ' ' || details FROM customer;
     SELECT docid, snippet(search) FROM search WHERE body MATCH '${random.drawWord().slice(0, 2)}*'`,
    "ALTER TABLE sale RENAME note TO memo; SELECT hex(memo), julianday(day), price FROM sale ORDER BY memo LIMIT 50",
    "PRAGMA integrity_check",
  ];
}

export async function* runWorkload({ Database }, random) {
  const database = new Database();
  for (const sql of generateStatements(random)) yield [sql.replace(/\s+/g, " ").slice(0, 40), database.exec(sql)];
  database.create_function("reverse_words", (text) => text.split(" ").reverse().join(" "));
  yield ["callback", database.exec("SELECT reverse_words(name) FROM customer WHERE id < ?", [random.drawBetween(20, 90)])];
  for (const sql of ["SELECT FROM", "INSERT INTO sale (price) VALUES (-1)", "SELECT json('{')"]) {
    yield [sql, await getErrorMessage(() => database.exec(sql))];
  }
  database.exec("VACUUM");
  yield ["database file", database.export()];
  database.close();
}
