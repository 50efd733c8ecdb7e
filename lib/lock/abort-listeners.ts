const listenersBySignal = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Listens for the abort, and returns a function that stops listening. Thousands of waiters may share one signal, and a
 * signal warns past ten listeners and takes linear time for each.
 */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersBySignal.get(signal) ?? startListening(signal);
  listeners.add(listener);
  return () => {
    if (!listeners.delete(listener) || listeners.size > 0) return;
    listenersBySignal.delete(signal);
    signal.removeEventListener('abort', notify);
  };
}

/** Returns a function that undoes it. `AbortSignal.any` would leave something on a long-lived signal for every call. */
export function abortWith(signals: (AbortSignal | undefined)[], controller: AbortController): () => void {
  const undo: (() => void)[] = [];
  for (const signal of signals) {
    if (signal?.aborted) controller.abort(signal.reason);
    else if (signal) undo.push(onAbort(signal, () => controller.abort(signal.reason)));
  }
  return () => undo.forEach((step) => step());
}

function startListening(signal: AbortSignal): Set<() => void> {
  const listeners = new Set<() => void>();
  listenersBySignal.set(signal, listeners);
  signal.addEventListener('abort', notify);
  return listeners;
}

function notify(this: AbortSignal): void {
  for (const listener of listenersBySignal.get(this) ?? []) listener();
}
