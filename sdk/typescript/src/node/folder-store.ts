/** The user's state folder, which the `sumac` command and the other SDKs share. Only the user can read any of it. */

import { open, readFile, readdir, rename, unlink } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { env } from "node:process";

import { sha256, toHex, utf8 } from "../encoding.js";
import { InvalidInput, StateError } from "../errors.js";
import { randomHex } from "../keys.js";
import type { StateStore, Unlock } from "../state.js";
import { makeFolder, syncFolder, unlessAbsent } from "./files.js";
import { tryLock } from "./lock.js";

function usersFolder(): string {
  if (env["SUMAC_STATE_DIR"]) return env["SUMAC_STATE_DIR"];
  if (env["XDG_STATE_HOME"]) return join(env["XDG_STATE_HOME"], "sumac");
  let home = "";
  try {
    home = homedir();
  } catch {
    // A user in a container may have no entry in the list of users.
  }
  if (!home) throw new StateError("the user has no home folder: set SUMAC_STATE_DIR or `stateDir`");
  return join(home, ".local", "state", "sumac");
}

/** Writes with one call, so that what two processes append never mixes. */
async function put(path: string, flags: "a" | "wx", text: string): Promise<void> {
  await makeFolder(dirname(path));
  const [file, content] = [await open(path, flags, 0o600), utf8(text)];
  try {
    if ((await file.write(content)).bytesWritten < content.length) throw new Error(`there is no room for ${path}`);
    await file.datasync();
  } finally {
    await file.close();
  }
}

export class FolderStore implements StateStore {
  readonly #root: string;

  /** Nothing is made on disk before the first write. */
  constructor(root: string = usersFolder()) {
    if (typeof root !== "string" || root === "") throw new InvalidInput("`stateDir` is the path of a folder");
    this.#root = resolve(root);
  }

  read(path: string): Promise<string | undefined> {
    return unlessAbsent(readFile(join(this.#root, path), "utf8"));
  }

  async write(path: string, text: string): Promise<void> {
    const file = join(this.#root, path);
    const draft = join(dirname(file), `.tmp${randomHex(8)}`);
    try {
      await put(draft, "wx", text);
      await rename(draft, file);
    } catch (error) {
      await unlink(draft).catch(() => {});
      throw error;
    }
    await syncFolder(dirname(file));
  }

  async append(path: string, text: string): Promise<void> {
    const file = join(this.#root, path);
    await put(file, "a", text);
    await syncFolder(dirname(file));
  }

  async remove(path: string): Promise<void> {
    await unlessAbsent(unlink(join(this.#root, path)));
  }

  async list(folder: string): Promise<string[]> {
    return (await unlessAbsent(readdir(join(this.#root, folder)))) ?? [];
  }

  /** Locks are kept near the root and under short names, since the path of a socket cannot be long. */
  async lock(path: string): Promise<Unlock | undefined> {
    return tryLock(join(this.#root, "locks-node", toHex((await sha256(utf8(path))).subarray(0, 12))));
  }
}
