/**
 * Locks that end with their process, without `flock`, which Node lacks.
 *
 * A lock is a folder that holds one Unix socket, on which its owner listens. The kernel stops the listening when
 * the owner dies, so a connection shows whether it lives. No clock and no process id is involved, and the answer is
 * right for every container that shares the folder. An owner on another machine seems dead, which is the safe
 * mistake: its request is then sent again, and not signed a second time.
 *
 * A contender prepares such a folder and renames it into place, which succeeds only if no socket is there. Sockets
 * have random names, so whoever removes a dead one can never remove its successor.
 */

import { mkdir, open, readdir, rename, rmdir, unlink } from "node:fs/promises";
import { type Server, connect, createServer } from "node:net";
import { dirname, join } from "node:path";

import { utf8 } from "../encoding.js";
import { randomHex } from "../keys.js";
import type { Unlock } from "../state.js";
import { hasCode, makeFolder, unlessAbsent } from "./files.js";

/** The longest path of a socket that every system takes. Node may cut a longer one short without an error. */
const MAX_ADDRESS_BYTES = 103;

/** The locks that this thread holds or is taking. */
const held = new Set<string>();

/** Gives `use` a short path of a socket. For a deep folder, Linux has one through a descriptor. */
async function addressed<T>(folder: string, socket: string, use: (address: string) => Promise<T>): Promise<T> {
  const path = join(folder, socket);
  if (utf8(path).length <= MAX_ADDRESS_BYTES) return use(path);
  const handle = await open(folder, "r");
  return use(`/proc/self/fd/${handle.fd}/${socket}`).finally(() => handle.close());
}

function listen(path: string): Promise<Server> {
  return new Promise((resolve, reject) => {
    const server = createServer((caller) => caller.destroy());
    server.on("error", reject);
    // In a cluster, a socket that is not exclusive belongs to the primary, and would outlive this worker.
    server.listen({ path, exclusive: true }, () => resolve(server.unref()));
  });
}

function isListening(address: string): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = connect(address, () => {
      probe.destroy();
      resolve(true);
    });
    // A full queue has a listener too.
    probe.on("error", (error) => resolve(hasCode(error, "EAGAIN")));
  });
}

/** Renames `draft` to `path`, unless the owner of that lock lives. */
async function install(draft: string, path: string): Promise<boolean> {
  for (;;) {
    try {
      await rename(draft, path);
      return true;
    } catch (error) {
      if (!hasCode(error, "ENOTEMPTY", "EEXIST")) throw error;
    }
    for (const socket of (await unlessAbsent(readdir(path))) ?? []) {
      if (await unlessAbsent(addressed(path, socket, isListening))) return false;
      await unlessAbsent(unlink(join(path, socket)));
    }
  }
}

async function lockAmongProcesses(path: string): Promise<Unlock | undefined> {
  const socket = randomHex(8);
  let folder = join(dirname(path), socket);
  await makeFolder(dirname(path));
  await mkdir(folder, { mode: 0o700 });
  // Where no socket can be made, other processes do not see the lock, which is the safe mistake again.
  const server = await addressed(folder, socket, listen).catch(() => undefined);
  const unlock = async (): Promise<void> => {
    server?.close();
    // What is left behind is a dead lock, and a folder that is not empty is the next owner's.
    await unlink(join(folder, socket)).catch(() => {});
    await rmdir(folder).catch(() => {});
  };
  if (!server) return unlock;
  try {
    if (await install(folder, path)) folder = path;
  } finally {
    if (folder !== path) await unlock();
  }
  return folder === path ? unlock : undefined;
}

/** Takes the lock at `path`, unless a call that is still running has it. */
export async function tryLock(path: string): Promise<Unlock | undefined> {
  if (held.has(path)) return undefined;
  held.add(path);
  let unlock: Unlock | undefined;
  try {
    unlock = await lockAmongProcesses(path);
  } finally {
    if (!unlock) held.delete(path);
  }
  return unlock && (() => unlock().finally(() => held.delete(path)));
}
