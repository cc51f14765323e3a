// The few parts of Node that node.ts and the folder node use, so that the package builds with nothing but tsc.

declare module "node:fs/promises" {
  interface FileHandle {
    readonly fd: number;
    stat(): Promise<{ mode: number }>;
    readFile(): Promise<Uint8Array>;
    write(content: Uint8Array): Promise<{ bytesWritten: number }>;
    writeFile(text: string): Promise<void>;
    sync(): Promise<void>;
    datasync(): Promise<void>;
    close(): Promise<void>;
  }
  export function open(path: string, flags: "r" | "a" | "wx", mode?: number): Promise<FileHandle>;
  export function readFile(path: string): Promise<Uint8Array>;
  export function readFile(path: string, encoding: "utf8"): Promise<string>;
  export function mkdir(path: string, options: { recursive?: boolean; mode: number }): Promise<string | undefined>;
  export function readdir(path: string): Promise<string[]>;
  export function rename(from: string, to: string): Promise<void>;
  export function rmdir(path: string): Promise<void>;
  export function unlink(path: string): Promise<void>;
}

declare module "node:net" {
  interface Socket {
    on(event: "error", listener: (error: Error) => void): void;
    destroy(): void;
  }
  export interface Server {
    on(event: "error", listener: (error: Error) => void): void;
    listen(options: { path: string; exclusive: boolean }, listening: () => void): void;
    unref(): this;
    close(): void;
  }
  export function createServer(accepted: (caller: Socket) => void): Server;
  export function connect(path: string, connected: () => void): Socket;
}

declare module "node:os" {
  export function homedir(): string;
}

declare module "node:path" {
  export function dirname(path: string): string;
  export function join(...parts: string[]): string;
  export function resolve(path: string): string;
}

declare module "node:process" {
  export const env: Record<string, string | undefined>;
  export const platform: string;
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
