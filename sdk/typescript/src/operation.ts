/** What the built-in apps do to a caller's operation before it is signed. */

import { elementToHex } from "./encoding.js";
import { InvalidInput } from "./errors.js";
import { publicKey } from "./public-key.js";

/** The members that only say whose key is meant. The service takes that from the names that are left out. */
const FLAGS = ["admin", "issuer"];

/** Throws unless, apart from the members `other`, `given` has exactly the members of one of the `targets`. */
export function requireTarget(given: object, other: readonly string[], targets: readonly string[][]): void {
  const named = Object.entries(given).filter(([member, value]) => !other.includes(member) && value !== undefined);
  const isSet = (member: string): boolean =>
    named.some(([found, value]) => found === member && (FLAGS.includes(member) ? value === true : value !== null));
  if (targets.some((target) => target.length === named.length && target.every(isSet))) return;
  const spell = (member: string): string => (FLAGS.includes(member) ? `${member}: true` : member);
  const choices = targets.map((target) => `{ ${target.map(spell).join(", ")} }`).join(" or ");
  throw new InvalidInput(`say whose key this is, with exactly ${choices}`);
}

/**
 * The operation as it is sent, with its `owner` in lower case. A `rotate_key` has to name one of the `targets`,
 * since a name that is merely forgotten would hand over a more powerful key.
 */
export async function toWire<Operation extends { type: string }>(
  operation: Operation,
  targets: readonly string[][],
): Promise<Operation> {
  const sent: Record<string, unknown> = { ...operation };
  if (operation.type === "rotate_key") {
    requireTarget(operation, ["type", "owner"], targets);
    for (const flag of FLAGS) delete sent[flag];
  }
  if ("owner" in sent) sent["owner"] = elementToHex(await publicKey(sent["owner"]));
  return sent as Operation;
}
