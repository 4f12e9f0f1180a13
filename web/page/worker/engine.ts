// The entry point of the worker that runs the npm package.
import { init, recognise } from "../../pkg/index.js";
import { attackMark, attackQpMark } from "./attacks";
import { examineFiles } from "./examine";
import { drawFunction, drawOverview, generateSecretKey, markModule } from "./marking";
import { exposeOperations } from "./rpc";

const operations = {
  generateSecretKey,
  markModule,
  drawOverview,
  drawFunction,
  attackMark,
  attackQpMark,
  examineFiles,
  inferRoles: recognise,
};
export type EngineOperations = typeof operations;

exposeOperations(operations, init);
