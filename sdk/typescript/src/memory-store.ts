/** The state of a client that has no files. */

import type { StateStore, Unlock } from "./state.js";

/** A store in memory. It guards against paying twice after a lost answer, but not after the program restarts. */
export class MemoryStore implements StateStore {
  readonly #files = new Map<string, string>();
  readonly #locked = new Set<string>();

  async read(path: string): Promise<string | undefined> {
    return this.#files.get(path);
  }

  async write(path: string, text: string): Promise<void> {
    this.#files.set(path, text);
  }

  async append(path: string, text: string): Promise<void> {
    this.#files.set(path, (this.#files.get(path) ?? "") + text);
  }

  async remove(path: string): Promise<void> {
    this.#files.delete(path);
  }

  async list(folder: string): Promise<string[]> {
    const inside = [...this.#files.keys()].filter((path) => path.startsWith(`${folder}/`));
    return inside.map((path) => path.slice(folder.length + 1)).filter((name) => !name.includes("/"));
  }

  async lock(path: string): Promise<Unlock | undefined> {
    if (this.#locked.has(path)) return undefined;
    this.#locked.add(path);
    return async () => void this.#locked.delete(path);
  }
}
