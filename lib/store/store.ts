export interface Stored {
  body: string;
  /** Opaque. Hand it to `swap` to replace exactly this content. */
  version: string;
}

/** Text under `/`-separated keys. Every write is atomic: a reader sees the old body or the new one. */
export interface Store {
  get(key: string): Promise<Stored | undefined>;
  put(key: string, body: string): Promise<void>;
  /** Writes only if the key is absent. Of any number of racing callers exactly one gets true. */
  create(key: string, body: string): Promise<boolean>;
  /** Writes only if the key exists and still has `version`. */
  swap(key: string, body: string, version: string): Promise<boolean>;
  /** An absent key is no error. */
  delete(key: string): Promise<void>;
  /** Every key that starts with `prefix`, sorted. */
  list(prefix: string): Promise<string[]>;
  /** Where a person finds the key: a path or an s3:// address. */
  locate(key: string): string;
}
