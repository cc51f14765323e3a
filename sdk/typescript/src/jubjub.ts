/** Multiples of Jubjub's generator, which is all that a signer needs of the curve. */

import { P } from "./encoding.js";
import { invert } from "./poseidon.js";

/** The order of the generator. */
export const R = 0x0e7db4ea6533afa906673b0101343b00a6682093ccc81082d0970e5ed6f72cb7n;

const D = ((P - 10240n) * invert(10241n)) % P;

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

/** `scalar·G`, for a scalar below `R`. BigInt arithmetic does not take constant time. */
export function timesGenerator(scalar: bigint): { u: bigint; v: bigint } {
  table ??= tabulate();
  const [u, v, z] = table.reduce((sum, row, i) => add(sum, row[Number((scalar >> BigInt(4 * i)) & 15n)]!), IDENTITY);
  const scale = invert(z);
  return { u: (u * scale) % P, v: (v * scale) % P };
}
