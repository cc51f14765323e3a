// The few parts of Node that node.ts uses, so that the package builds with nothing but tsc.

declare module "node:fs/promises" {
  interface FileHandle {
    stat(): Promise<{ mode: number }>;
    readFile(encoding: "utf8"): Promise<string>;
    writeFile(text: string): Promise<void>;
    sync(): Promise<void>;
    close(): Promise<void>;
  }
  export function open(path: string, flags: "r" | "wx", mode?: number): Promise<FileHandle>;
  export function readFile(path: string, encoding: "utf8"): Promise<string>;
}

declare module "node:stream" {
  /** As an HTTP answer has it. */
  export class Readable {
    static toWeb(stream: Readable): ReadableStream<Uint8Array>;
    statusCode: number;
    headers: Record<string, string>;
  }
}

declare module "node:https" {
  import type { Readable } from "node:stream";

  export class Agent {
    constructor(options: { ca: string; keepAlive: boolean });
  }
  export function request(
    url: string,
    options: { agent: Agent; method: string; headers: Record<string, string>; signal: AbortSignal },
    answered: (answer: Readable) => void,
  ): { on(event: "error", listener: (error: Error) => void): void; end(body?: string): void };
}
