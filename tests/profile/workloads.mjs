// Varied inputs for sqlite and lua. Each run selects random tasks of the client, with new data.
import * as lua from "../behaviour/clients/lua.mjs";
import * as sqlite from "../behaviour/clients/sqlite.mjs";

const SET_UP_STATEMENTS = 4;

export const workloads = {
  sqlite: {
    load: sqlite.load,
    run({ Database }, random) {
      const statements = sqlite.generateStatements(random);
      const setUp = statements.slice(0, SET_UP_STATEMENTS).join(";");
      const tasks = statements.slice(SET_UP_STATEMENTS).filter(() => random.drawBelow(3) === 0);
      const database = new Database();
      database.exec(setUp.replace("LIMIT 3000", `LIMIT ${random.drawBetween(20, 1000)}`));
      const results = tasks.map((sql) => database.exec(sql));
      database.close();
      return results;
    },
  },
  lua: {
    load: lua.load,
    async run(factory, random) {
      const chunks = Object.values(lua.generateChunks(random));
      const engine = await factory.createEngine();
      const results = Array.from({ length: random.drawBetween(1, 3) }, () => engine.doStringSync(random.choose(chunks)));
      engine.global.close();
      return results;
    },
  },
};
