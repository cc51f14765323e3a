/** As much of the Jubjub curve as it takes to make and to check a signature. */

import { P } from "./encoding.js";
import { invert, power } from "./poseidon.js";

/** The order of the generator. */
export const R = 0x0e7db4ea6533afa906673b0101343b00a6682093ccc81082d0970e5ed6f72cb7n;

const D = ((P - 10240n) * invert(10241n)) % P;

/** `P − 1` is `ODD_PART · 2^TWO_ADICITY`. */
const TWO_ADICITY = 32;
const ODD_PART = (P - 1n) >> BigInt(TWO_ADICITY);
/** An element of order `2^TWO_ADICITY`, since 7 is not a square. */
const ROOT_OF_UNITY = power(7n, ODD_PART);

export interface Point {
  readonly u: bigint;
  readonly v: bigint;
}

/** The point `(u/z, v/z)`. */
type Projective = readonly [u: bigint, v: bigint, z: bigint];

const IDENTITY: Projective = [0n, 1n, 1n];
const GENERATOR: Projective = [
  0x3a6c6da047782f422fad2d689cb64925d3e0878df5baac0e33300795b6ae05e6n,
  0x4ae1f1107694f36aba6d493320c0c7913492976d964d11adaa206ba5c9701810n,
  1n,
];

/** The protocol's complete addition law, with its denominators cleared. */
function add([u1, v1, z1]: Projective, [u2, v2, z2]: Projective): Projective {
  const z = (z1 * z2) % P;
  const uu = (u1 * u2) % P;
  const vv = (v1 * v2) % P;
  const k = (D * uu * vv) % P;
  const plus = (z * z + k) % P;
  const minus = (z * z + P - k) % P;
  return [(z * (u1 * v2 + v1 * u2) * minus) % P, (z * (vv + uu) * plus) % P, (plus * minus) % P];
}

/** Row `i` holds `j·16^i·G`, for `j` from 0 to 15. */
function tabulate(): Projective[][] {
  let base = GENERATOR;
  return Array.from({ length: 63 }, () => {
    const row = [IDENTITY];
    while (row.length <= 16) row.push(add(row.at(-1)!, base));
    base = row.pop()!;
    return row;
  });
}

let table: Projective[][] | undefined;

function affine([u, v, z]: Projective): Point {
  const scale = invert(z);
  return { u: (u * scale) % P, v: (v * scale) % P };
}

function fromTable(scalar: bigint): Projective {
  table ??= tabulate();
  return table.reduce((sum, row, i) => add(sum, row[Number((scalar >> BigInt(4 * i)) & 15n)]!), IDENTITY);
}

function times(scalar: bigint, { u, v }: Point): Projective {
  let sum = IDENTITY;
  for (const bit of scalar.toString(2)) {
    sum = add(sum, sum);
    if (bit === "1") sum = add(sum, [u, v, 1n]);
  }
  return sum;
}

/** `scalar·G`, for a scalar below `R`. BigInt arithmetic does not take constant time. */
export function timesGenerator(scalar: bigint): Point {
  return affine(fromTable(scalar));
}

/** `s·G − multiplier·key`, for an `s` below `R`. */
export function commitment(s: bigint, multiplier: bigint, { u, v }: Point): Point {
  return affine(add(fromTable(s), times(multiplier, { u: P - u, v })));
}

/** A square root in `F` if there is one, by the method of Tonelli and Shanks. */
function squareRoot(square: bigint): bigint | undefined {
  const half = power(square, ODD_PART / 2n);
  // Throughout, root² = square · excess. For a square, each round halves the bound on the order of `excess`.
  let root = (square * half) % P;
  let excess = (root * half) % P;
  let unity = ROOT_OF_UNITY;
  for (let bits = TWO_ADICITY - 2; bits >= 0; bits--) {
    const squared = (unity * unity) % P;
    if (power(excess, 1n << BigInt(bits)) !== 1n) [root, excess] = [(root * unity) % P, (excess * squared) % P];
    unity = squared;
  }
  return (root * root) % P === square ? root : undefined;
}

/** The point of the public key `v`, whose `u` is even. There is none off the curve, or of small order. */
export function keyPoint(v: bigint): Point | undefined {
  const vv = (v * v) % P;
  const root = squareRoot(((vv + P - 1n) * invert((D * vv + 1n) % P)) % P);
  if (root === undefined) return undefined;
  const point = { u: root % 2n === 0n ? root : P - root, v };
  return times(8n, point)[0] === 0n ? undefined : point;
}
