// Prints the size of a file under brotli at quality 11.
import { readFileSync } from "node:fs";
import { brotliCompressSync, constants } from "node:zlib";

const params = { [constants.BROTLI_PARAM_QUALITY]: 11, [constants.BROTLI_PARAM_LGWIN]: 24 };
process.stdout.write(`${brotliCompressSync(readFileSync(process.argv[2]), { params }).length}\n`);
