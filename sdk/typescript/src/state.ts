/** Where a client keeps what it must not take from an operator again: what it has signed, and what it has seen. */

import { elementToHex } from "./encoding.js";
import { InvalidInput, StateError, describe } from "./errors.js";
import { MemoryStore } from "./memory-store.js";

export type Unlock = () => Promise<void>;

/**
 * Text files, by paths whose parts are joined with `/`. Several clients may share a store, and a change has to be
 * durable once its promise resolves.
 */
export interface StateStore {
  /** Reads a file, or returns `undefined` if there is no such file. */
  read(path: string): Promise<string | undefined>;
  /** Replaces a file, whole or not at all. */
  write(path: string, text: string): Promise<void>;
  /** Adds to the end of a file, or makes it. Two appends never mix, but a crash may cut one short. */
  append(path: string, text: string): Promise<void>;
  /** Removes a file, if there is one. */
  remove(path: string): Promise<void>;
  /** Lists the names of the files in a folder. The folder may not exist. */
  list(folder: string): Promise<string[]>;
  /**
   * Takes the lock of a path, or returns `undefined` at once if it is taken. A lock has to end with the program that
   * holds it, as a browser's Web Locks do. When in doubt, grant the lock: wrongly refusing it can pay twice.
   */
  lock(path: string): Promise<Unlock | undefined>;
}

export interface StateOptions {
  /** Under Node, the state folder. The default is the one that the `sumac` command uses. */
  readonly stateDir?: string | undefined;
  /** A store of your own. The default is the state folder under Node, and memory anywhere else. */
  readonly state?: StateStore | undefined;
}

let memory: StateStore | undefined;

let openDefault = (stateDir: string | undefined): StateStore => {
  if (stateDir !== undefined) throw new InvalidInput("only Node has a `stateDir`: pass a store as `state`");
  return (memory ??= new MemoryStore());
};

/** Lets the entry point of a runtime that has files choose the default store. */
export function setDefaultStore(open: typeof openDefault): void {
  openDefault = open;
}

export function chooseStore({ state, stateDir }: StateOptions): StateStore {
  if (state && stateDir !== undefined) throw new InvalidInput("give `state` or `stateDir`, and not both");
  return state ?? openDefault(stateDir);
}

/** The folder of one service in `store`. Whatever fails in it is a `StateError`. */
export function folderOf(store: StateStore, service: bigint): StateStore {
  async function at<T>(path: string, use: (path: string) => Promise<T>): Promise<T> {
    try {
      return await use(`${elementToHex(service)}/${path}`);
    } catch (cause) {
      throw new StateError(`cannot use ${path} in the client's state: ${describe(cause)}`, { cause });
    }
  }
  return {
    read: (path) => at(path, (full) => store.read(full)),
    write: (path, text) => at(path, (full) => store.write(full, text)),
    append: (path, text) => at(path, (full) => store.append(full, text)),
    remove: (path) => at(path, (full) => store.remove(full)),
    list: (folder) => at(folder, (full) => store.list(full)),
    lock: (path) => at(path, (full) => store.lock(full)),
  };
}
