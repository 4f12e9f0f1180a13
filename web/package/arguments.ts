// Validates arguments. wasm-bindgen would silently coerce a value of any type to bytes or to a string.
import type { Bytes, TextFile } from "./types.js";

export function requireBytes(value: Bytes, parameter: string): Uint8Array {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  throw new TypeError(`${parameter} must be a Uint8Array or an ArrayBuffer, but has the type ${typeof value}`);
}

export function requireTextFile(value: TextFile, parameter: string): Uint8Array {
  if (value == null) throw new TypeError(`${parameter} is missing. Pass the contents of its file`);
  return typeof value === "string" ? new TextEncoder().encode(value) : requireBytes(value, parameter);
}

export function requireString(value: string, parameter: string): string {
  if (typeof value !== "string") throw new TypeError(`${parameter} must be a string, but has the type ${typeof value}`);
  if (!value.isWellFormed()) throw new TypeError(`${parameter} contains a lone surrogate`);
  return value;
}

/** Throws if `optionNames` is not empty. A misspelled option would otherwise be ignored. */
export function rejectUnknownOptions([optionName]: string[]): void {
  if (optionName !== undefined) throw new TypeError(`the option ${JSON.stringify(optionName)} is unknown to this call`);
}
