/** An app's views, which are the operator's word, and reading them as of one snapshot. */

import { counter } from "./encoding.js";
import { checking, insist } from "./errors.js";
import type { Query } from "./http.js";
import type { Outcome } from "./request.js";
import type { CallOptions, Service } from "./service.js";

type Reader<Raw, T> = (raw: Raw) => T | Promise<T>;

interface Page<Raw> {
  readonly items: Raw[];
  readonly next: string | null;
}

export class Views {
  constructor(
    private readonly service: Pick<Service<unknown, Outcome>, "http" | "deadline">,
    /** The number of requests in the snapshot that every view shows, if there is one. */
    readonly asOf?: number,
  ) {}

  /** Views that all show the service as it is now. */
  async snapshot(options: CallOptions): Promise<Views> {
    const answer = await this.service.http.json({ path: "/snapshot" }, this.service.deadline(options));
    return new Views(this.service, await checking(() => counter((answer as { as_of: unknown }).as_of)));
  }

  async one<Raw, T>(path: string, query: Query, read: Reader<Raw, T>, options: CallOptions): Promise<T> {
    const { raw } = await this.#get<Raw>(path, query, this.asOf, options);
    return checking(() => read(raw));
  }

  /** Every item of a list, as it stood at its first page. Each page has a timeout of its own. */
  list<Raw, T>(path: string, query: Query, read: Reader<Raw, T>, options: CallOptions): AsyncGenerator<T> {
    return this.#pages(path, query, this.asOf ?? "now", read, options);
  }

  /** Every item of a list whose items never change. It needs no snapshot, so it can be read at any pace. */
  history<Raw, T>(path: string, query: Query, read: Reader<Raw, T>, options: CallOptions): AsyncGenerator<T> {
    return this.#pages(path, query, this.asOf, read, options);
  }

  async *#pages<Raw, T>(
    path: string,
    query: Query,
    first: number | "now" | undefined,
    read: Reader<Raw, T>,
    options: CallOptions,
  ): AsyncGenerator<T> {
    let asked = first;
    let cursor: string | undefined;
    do {
      const { raw: page, asOf } = await this.#get<Page<Raw>>(path, { ...query, cursor }, asked, options);
      insist(page.next !== cursor, "the list does not advance");
      yield* await checking(() => Promise.all(page.items.map((item) => read(item))));
      [asked, cursor] = [asOf, page.next ?? undefined];
    } while (cursor !== undefined);
  }

  async #get<Raw>(
    path: string,
    query: Query,
    asked: number | "now" | undefined,
    options: CallOptions,
  ): Promise<{ raw: Raw; asOf: number | undefined }> {
    const call = { path, query: { ...query, as_of: asked } };
    const answer = await this.service.http.json(call, this.service.deadline(options));
    return checking(() => {
      const { as_of, ...raw } = answer as { as_of?: unknown };
      const asOf = asked === undefined ? undefined : counter(as_of);
      insist(asked === "now" || asOf === asked, "the answer is from another snapshot");
      return { raw: raw as Raw, asOf };
    });
  }
}
