/** What `sumac-sdk` is under Node: the same client, with the user's state folder as its default store. */

import { setDefaultStore } from "../state.js";
import { FolderStore } from "./folder-store.js";

export * from "../index.js";

setDefaultStore((stateDir) => new FolderStore(stateDir));
