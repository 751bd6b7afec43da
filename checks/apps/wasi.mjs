// Runs a WASI program that may use the files in its own folder: node wasi.mjs PROGRAM [ARGUMENT]...
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { WASI } from "node:wasi";

const args = process.argv.slice(2);
const folder = dirname(args[0]);
const wasi = new WASI({ version: "preview1", args, preopens: { [folder]: folder } });
const { instance } = await WebAssembly.instantiate(readFileSync(args[0]), wasi.getImportObject());
process.exitCode = wasi.start(instance);
