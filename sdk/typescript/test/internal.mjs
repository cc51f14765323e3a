// The modules of the installed package that it does not export.

export const internal = (module) => import(new URL(module, import.meta.resolve("sumac-sdk/node")));
