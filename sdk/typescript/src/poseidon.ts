/** Poseidon over `F`, with constants generated at the first use of each width. */

import { P } from "./encoding.js";

export const Tag = { service: 1, message: 2, challenge: 3, leaf: 7, node: 8, leg: 9 } as const;

const FULL_ROUNDS = 8;
const PARTIAL_ROUNDS = 57;
const MAX_RATE = 11;

interface Constants {
  readonly rounds: readonly (readonly bigint[])[];
  readonly matrix: readonly (readonly bigint[])[];
}

export function power(base: bigint, exponent: bigint): bigint {
  let result = 1n;
  for (const bit of exponent.toString(2)) {
    result = (result * result) % P;
    if (bit === "1") result = (result * base) % P;
  }
  return result;
}

/** The inverse in `F`, by Fermat's little theorem. */
export function invert(value: bigint): bigint {
  return power(value, P - 2n);
}

/** Returns a source of the 255-bit integers that the Grain register gives for a width. */
function grain(width: number): () => bigint {
  const header: [value: number, bits: number][] = [
    [1, 2],
    [0, 4],
    [255, 12],
    [width, 12],
    [FULL_ROUNDS, 10],
    [PARTIAL_ROUNDS, 10],
    [2 ** 30 - 1, 30],
  ];
  const ring = Uint8Array.from(header.map(([value, bits]) => value.toString(2).padStart(bits, "0")).join(""), Number);
  let oldest = 0;
  const tap = (offset: number): number => ring[(oldest + offset) % 80]!;
  const step = (): number => {
    const bit = tap(0) ^ tap(13) ^ tap(23) ^ tap(38) ^ tap(51) ^ tap(62);
    ring[oldest] = bit;
    oldest = (oldest + 1) % 80;
    return bit;
  };
  for (let i = 80; i < 240; i++) step();

  return () => {
    let digits = "";
    while (digits.length < 255) {
      const keep = step();
      const bit = step();
      if (keep) digits += bit;
    }
    return BigInt(`0b${digits}`);
  };
}

function generate(width: number): Constants {
  const next = grain(width);
  const row = (draw: () => bigint): bigint[] => Array.from({ length: width }, draw);
  const belowP = (): bigint => {
    for (;;) {
      const candidate = next();
      if (candidate < P) return candidate;
    }
  };
  const rounds = Array.from({ length: FULL_ROUNDS + PARTIAL_ROUNDS }, () => row(belowP));
  const [xs, ys] = [row(next), row(next)];
  return { rounds, matrix: xs.map((x) => ys.map((y) => invert((x + y) % P))) };
}

const generated: Constants[] = [];

function fifthPower(x: bigint): bigint {
  const square = (x * x) % P;
  return (((square * square) % P) * x) % P;
}

export function permute(input: readonly bigint[]): readonly bigint[] {
  const { rounds, matrix } = (generated[input.length] ??= generate(input.length));
  return rounds.reduce((state, constants, round) => {
    const full = round < FULL_ROUNDS / 2 || round >= FULL_ROUNDS / 2 + PARTIAL_ROUNDS;
    const raised = state.map((x, i) => (full || i === 0 ? fifthPower(x + constants[i]!) : x + constants[i]!));
    return matrix.map((row) => row.reduce((sum, entry, j) => sum + entry * raised[j]!, 0n) % P);
  }, input);
}

/** The protocol's `P_tag(inputs…)`. */
export function poseidon(tag: number, inputs: readonly bigint[]): bigint {
  const rate = Math.min(inputs.length, MAX_RATE);
  let state: readonly bigint[] = [BigInt(tag) + (BigInt(inputs.length) << 32n), ...Array<bigint>(rate).fill(0n)];
  for (let start = 0; start < inputs.length; start += rate) {
    state = permute(state.map((x, i) => (i === 0 ? x : x + (inputs[start + i - 1] ?? 0n))));
  }
  return state[1]!;
}
