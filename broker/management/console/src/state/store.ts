import { useLayoutEffect, useState } from "preact/hooks";

/** A value that components anywhere in the tree can follow. */
export class Store<Value> {
  private readonly listeners = new Set<() => void>();

  constructor(private value: Value) {}

  get(): Value {
    return this.value;
  }

  set(value: Value): void {
    if (value === this.value) return;
    this.value = value;
    for (const listener of [...this.listeners]) listener();
  }

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

export function useStore<Value>(store: Store<Value>): Value {
  const [, rerender] = useState({});
  useLayoutEffect(() => store.subscribe(() => rerender({})), [store]);
  return store.get();
}
